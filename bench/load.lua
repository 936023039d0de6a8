-- Sends the requests in one file in rotation, and writes each distinct answer to another.
-- Both files hold records of a length, a newline and that many bytes.
local requests, seen, sent, answers = {}, {}, 0, nil

function init(args)
  local file = io.open(args[1], "rb")
  for length in file:lines() do table.insert(requests, file:read(tonumber(length))) end
  answers = io.open(args[2], "wb")
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status, headers, body)
  if not seen[body] then
    seen[body] = true
    answers:write(#body, "\n", body)
    answers:flush()
  end
end

function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.timeout, e.status)
end
