#!/bin/sh
# Checks a running wxb with real curl, whatever models it serves.
#
#   tests/curl/run.sh [URL [MODEL]]
#
# URL defaults to http://127.0.0.1:8000 and MODEL to the first one served. Set WXB_API_KEY if the
# service has a key, and WXB_MAX_BODY_MB if it does not have the default limit.
set -u

url=${1:-http://127.0.0.1:8000}
url=${url%/}
image=$(dirname "$0")/../../examples/ship.png
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0
failed=0

# check NAME STATUS PATTERN PATH [CURL ARGUMENTS...]
check() {
    name=$1 status=$2 pattern=$3 path=$4
    shift 4
    : >"$work/body"
    got=$(curl -sS --max-time 60 -o "$work/body" -w '%{http_code}' \
        ${WXB_API_KEY:+-H "Authorization: Bearer $WXB_API_KEY"} "$@" "$url$path")
    if [ "$got" = "$status" ] && LC_ALL=C grep -aEq "$pattern" "$work/body"; then
        passed=$((passed + 1))
        echo "ok    $name"
    else
        failed=$((failed + 1))
        echo "FAIL  $name: expected $status and /$pattern/, got $got: $(head -c 300 "$work/body")"
    fi
}

check "liveness" 200 '"live":true' /healthz
check "readiness" 200 '"ready":true' /readyz
check "the list of models" 200 '"labels":\[' /models
model=${2:-$(sed -n 's/.*"models":\[{"name":"\([^"]*\)".*/\1/p' "$work/body")}
model=$(printf %s "$model" | od -An -v -tx1 | tr -d '\n' | sed 's/  */%/g; s/%$//')
predict=/models/$model/predict

answer='"label":".*"classes":\[\{"label":".*"score":-?[0-9]'
base64 <"$image" | tr -d '\n' >"$work/base64"
printf '{"image": "%s"}' "$(cat "$work/base64")" >"$work/one.json"
printf '{"images": ["data:image/png;base64,%s", "?"]}' "$(cat "$work/base64")" >"$work/two.json"
check "a raw body" 200 "$answer" "$predict" --data-binary "@$image"
check "a raw body of no type" 200 "$answer" "$predict" --data-binary "@$image" -H Content-Type:
check "a multipart file beside a field" 200 "$answer" "$predict" -F note=hello -F "any=@$image"
check "base64 in JSON" 200 "$answer" "$predict" -d "@$work/one.json"
check "a chunked body" 200 "$answer" "$predict" --data-binary "@$image" -H Transfer-Encoding:chunked
check "Expect: 100-continue" 200 "$answer" "$predict" --data-binary "@$image" \
    -H Expect:100-continue --expect100-timeout 120
check "top_k" 200 '"classes":\[\{[^{]*\}\]' "$predict?top_k=1" --data-binary "@$image"

echo '<html>Not found</html>' >"$work/page.jpg"
head -c 200 "$image" >"$work/cut.png"
check "a multipart batch with a bad file" 200 '"filename":"page.jpg","error".*"filename":"ship.png","label"' \
    "$predict/batch" -F "a=@$work/page.jpg" -F "b=@$image"
check "a JSON batch" 200 '"label".*"code":"invalid_base64"' "$predict/batch" -d "@$work/two.json"
check "an explanation" 200 '"bias":.*"contributions":\[\[' "/models/$model/explain" --data-binary "@$image"
check "the templates" 200 PNG "/models/$model/templates.png"
check "the inference protocol" 200 '"name":"pixels"' "/v2/models/$model"
check "metrics" 200 '^wxb_predictions_total' /metrics
check "the API's description" 200 '"openapi"' /openapi.json
check "the web page" 200 '<title>wxb' /

head -c $(((${WXB_MAX_BODY_MB:-32} + 1) * 1048576)) /dev/zero >"$work/large"
check "an empty body" 400 '"code":"empty_image"' "$predict" -X POST
check "a cut image" 400 '"code":"corrupt_image"' "$predict" --data-binary "@$work/cut.png"
check "HTML named .jpg" 415 '"code":"unsupported_format"' "$predict" -F "image=@$work/page.jpg"
check "a forgotten @" 400 'mind the @' "$predict" -F image=ship.png
check "two files for one" 400 '"code":"too_many_images"' "$predict" -F "a=@$image" -F "b=@$image"
check "a body over the limit" 413 '"code":"request_too_large"' "$predict" --data-binary "@$work/large"
check "a chunked body over the limit" 413 '"code":"request_too_large"' "$predict" \
    --data-binary "@$work/large" -H Transfer-Encoding:chunked
check "an unknown model" 404 '"code":"unknown_model"' /models/no-such-model/predict --data-binary "@$image"
check "an unknown route" 404 '"code":"not_found"' /no-such-route
check "the wrong method" 405 '"code":"method_not_allowed"' "$predict"
if [ -n "${WXB_API_KEY:-}" ]; then
    WXB_API_KEY=wrong-$WXB_API_KEY
    check "a wrong key" 401 '"code":"unauthorized"' /models
fi

echo "curl: $passed passed, $failed failed"
[ "$failed" -eq 0 ]
