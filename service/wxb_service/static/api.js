// Calls to the service. The key lives in this page's memory only.

let key = "";

export const setKey = (value) => { key = value.trim(); };

export const modelPath = (model, action) => `models/${encodeURIComponent(model.name)}/${action}`;

/** The response, or an Error in plain words with the HTTP `status`. */
export async function call(path, file) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { method: file ? "POST" : "GET", body: file, headers })
    .catch(() => { throw new Error("The service did not answer. Is it still running?"); });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  const message = failure.error ?? `The service answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export function curlLine(path, file) {
  const quoted = (text) => /^[\w@%./:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
  const auth = key ? ' -H "Authorization: Bearer $WXB_API_KEY"' : "";
  return `curl${auth} --data-binary ${quoted(`@${file.name}`)} ${quoted(new URL(path, location).href)}`;
}
