// Calls to the service. The key lives in this page's memory only.

// Longer than the service works on any request. An upload may take longer while it keeps moving.
const PATIENCE_MS = 30_000;

let key = "";

export const hasKey = () => key !== "";
export const setKey = (value) => { key = value.trim(); };

export const modelPath = (model, action) => `models/${encodeURIComponent(model.name)}/${action}`;

/**
 * The answer's `blob`, and the model `version` that it names, if any. It fails with an Error in
 * plain words, which has the service's `status` and `code`. fetch() cannot tell a slow upload from
 * a hung one, hence XMLHttpRequest.
 */
export function call(path, { body, signal } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const cancel = () => { reject(signal.reason); request.abort(); };
    let timer;
    const wait = () => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        reject(new Error(`The service has not answered for ${PATIENCE_MS / 1000} seconds. Try again.`));
        request.abort();
      }, PATIENCE_MS);
    };
    request.open(body ? "POST" : "GET", path);
    request.responseType = "blob";
    // A header holds bytes, and the service compares the key's UTF-8.
    if (key) request.setRequestHeader("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`);
    request.onprogress = request.upload.onprogress = wait;
    request.onerror = () => reject(new Error("The service did not answer. Is it still running?"));
    request.onload = async () => {
      const { status, response } = request;
      if (status === 200) resolve({ blob: response, version: request.getResponseHeader("X-Model-Version") });
      else reject(await failure(status, response));
    };
    request.onloadend = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
    };
    signal?.addEventListener("abort", cancel);
    wait();
    request.send(body);
  });
}

export const json = async ({ blob }) => JSON.parse(await blob.text());

async function failure(status, blob) {
  const { error, code } = await json({ blob }).catch(() => ({}));
  const fromProxy = status === 413
    ? "A proxy in front of the service refused the file as too large."
    : `The service answered with status ${status}.`;
  return Object.assign(new Error(error ?? fromProxy), { status, code });
}

/** An example is fetched from the service, so that its line works in any folder. */
export function curlLine(path, source) {
  const quoted = (text) => /^[\w@%./:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
  const curl = `curl${key ? ' -H "Authorization: Bearer $WXB_API_KEY"' : ""} --data-binary`;
  const url = quoted(new URL(path, location).href);
  return source.url
    ? `curl -s ${quoted(source.url)} | ${curl} @- ${url}`
    : `${curl} ${quoted(`@${source.name}`)} ${url}`;
}
