"""Reading a request's body, whole and within the limit."""

import zlib

import flask
from msgspec import Struct

from wxb.errors import WxbError
from wxb.limits import Limits
from wxb_service import keys
from wxb_service.scheduler import Expect, Job, costs
from wxb_service.settings import MIB

_LIGHT_BYTES = 64 * 1024
_BEST_COMPRESSION = 1000


class Body(Struct, frozen=True, gc=False):
    """As it was sent."""

    data: bytes
    content_type: str
    is_compressed: bool

    @property
    def is_light(self) -> bool:
        return len(self.data) <= _LIGHT_BYTES and not self.is_compressed

    def growth(self, unpacked: bytes) -> int:
        return len(unpacked) if len(unpacked) > max(_LIGHT_BYTES, len(self.data)) else 0


def read_body(request: flask.Request, limits: Limits) -> Body:
    environ, limit = request.environ, limits.request_bytes
    data: bytes | None = environ.get(keys.BODY)
    if data is None:
        if (request.content_length or 0) > limit:
            raise too_large(limit)
        # Werkzeug cuts a chunked body at its limit without a word; one more byte gives it away.
        request.max_content_length = limit + 1
        if len(data := request.get_data(cache=False)) > limit:
            raise too_large(limit)
    encoding = environ.get("HTTP_CONTENT_ENCODING", "")
    return Body(data, environ.get("CONTENT_TYPE", ""), bool(encoding) and _is_compression(encoding))


def unpacked(body: Body, limits: Limits) -> Job[bytes]:
    """The body, inflated if need be. A job first asks for the time to parse a large one."""
    limit, data = limits.request_bytes, body.data
    if not body.is_light:
        most = min(limit, _BEST_COMPRESSION * len(data)) if body.is_compressed else len(data)
        # Only JSON is dear to parse. A file, bare or in a form, is just copied.
        is_json = data[:1] in b"{[\xef \r\n\t"
        yield Expect(costs.parsing(most) / (1 if is_json else 20))
    if body.is_compressed and len(data := _inflated(data, limit + 1)) > limit:
        raise too_large(limit)
    return data


def too_large(limit: int) -> WxbError:
    message = f"The request is larger than {limit / MIB:g} MiB. Send fewer or smaller images."
    return WxbError(message, "request_too_large", 413)


def _is_compression(header: str) -> bool:
    names = [name.strip().lower() for name in header.split(",")]
    applied = [name for name in names if name not in ("", "identity")]
    if applied not in ([], ["gzip"], ["x-gzip"], ["deflate"]):
        message = f"Content-Encoding {header!r} is not supported. Use gzip, deflate or none."
        raise WxbError(message, "unsupported_encoding", 415)
    return bool(applied)


def _inflated(body: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # 32: either kind of header.
    try:
        inflated = inflater.decompress(body, most)
    except zlib.error as error:
        raise WxbError(f"The body is not valid gzip or deflate ({error}).") from error
    if len(inflated) < most and (not inflater.eof or inflater.unused_data):
        raise WxbError("The body is not one complete compressed stream. Send it again.")
    return inflated
