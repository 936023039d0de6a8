"""Reading a request's body, whole and within the limit."""

import zlib

import flask

from wxb.errors import WxbError
from wxb_service import lanes
from wxb_service.settings import MIB


def read_body(request: flask.Request, limit: int) -> bytes:
    body: bytes | None = request.environ.get(lanes.BODY)
    if body is None:
        if (request.content_length or 0) > limit:
            raise too_large(limit)
        # Werkzeug cuts a chunked body at its limit without a word; one more byte gives it away.
        request.max_content_length = limit + 1
        body = request.get_data(cache=False)
    encoding = request.environ.get("HTTP_CONTENT_ENCODING", "identity")
    if encoding != "identity" and len(body) <= limit:
        # Deflate packs up to 1,000 to 1, and inflates at some 500 MB a second.
        lanes.expect_work(request.environ, min(1000 * len(body), limit) / 500e6)
        body = _inflated(body, encoding.lower(), limit + 1)
    if len(body) > limit:
        raise too_large(limit)
    return body


def too_large(limit: int) -> WxbError:
    message = f"The request is larger than {limit / MIB:g} MiB. Send fewer or smaller images."
    return WxbError(message, "request_too_large", 413)


def _inflated(body: bytes, encoding: str, most: int) -> bytes:
    if encoding not in ("gzip", "deflate"):
        message = f"Content-Encoding {encoding!r} is not supported. Use gzip, deflate or none."
        raise WxbError(message, "unsupported_encoding", 415)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # 32: either kind of header.
    try:
        inflated = inflater.decompress(body, most)
    except zlib.error as error:
        raise WxbError(f"The body is not valid {encoding} ({error}).") from error
    if len(inflated) < most and (not inflater.eof or inflater.unused_data):
        raise WxbError(f"The body is not one complete {encoding} stream. Send it again.")
    return inflated
