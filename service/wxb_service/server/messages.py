"""HTTP/1.1 bytes to whole requests, and replies to bytes."""

import io
import sys
import time
from collections.abc import Callable
from email.utils import formatdate
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_to_bytes

import httptools

from wxb.errors import WxbError
from wxb_service import keys
from wxb_service.intake.body import too_large
from wxb_service.server.gateway import Environ, Reply

_MAX_HEAD_BYTES = 32 * 1024
_MAX_HEADERS = 100


def base_environ(server: Any, client: Any) -> Environ:
    """What every request on one connection shares."""
    return {
        "REQUEST_METHOD": "GET",
        "SCRIPT_NAME": "",
        "PATH_INFO": "/-",
        "SERVER_NAME": server[0],
        "SERVER_PORT": str(server[1]),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": client[0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.errors": sys.stderr,
        "wsgi.input_terminated": True,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }


class RequestReader:
    """Collects llhttp's events into WSGI environments. The `on_*` names are httptools'."""

    def __init__(self, base: Environ, max_body: int, deliver: Callable[[Environ], None]) -> None:
        self._base, self._max_body, self._deliver = base, max_body, deliver
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._since_progress = 0
        self.begun = False
        self.environ: Environ | None = None
        """The request being read, once its headers are complete."""
        self.body = io.BytesIO()

    def feed(self, data: bytes) -> None:
        """Raises WxbError for a request that cannot go on."""
        self._since_progress += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, WxbError):
                raise error.__context__ from None
            raise _malformed(str(error)) from None
        if self._since_progress > _MAX_HEAD_BYTES:  # Endless headers, trailers or chunk extensions.
            raise _head_too_large()

    def abandon(self) -> Environ:
        """Drop the body, and return what is known of the request."""
        environ, self.environ, self.body = self.environ or dict(self._base), None, io.BytesIO()
        del self._parser  # It refers back to us, and the cycle would wait for a collection.
        return environ

    def on_message_begin(self) -> None:
        self.begun, self._url, self._headers = True, b"", []

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._since_progress = 0
        if self._parser.should_upgrade():
            return
        environ, size = self._base.copy(), len(self._url)
        for name, value in self._headers:
            key, text, size = _environ_key(name), value.decode("latin-1").strip(), size + len(value)
            environ[key] = f"{environ[key]},{text}" if key in environ else text
        if size > _MAX_HEAD_BYTES or len(self._headers) > _MAX_HEADERS:
            raise _head_too_large()
        environ["REQUEST_METHOD"] = self._parser.get_method().decode()
        environ["PATH_INFO"], environ["QUERY_STRING"] = _target(self._url)
        environ[keys.KEEP_ALIVE] = self._parser.should_keep_alive()
        self.environ = environ
        if self._parser.get_http_version() != "1.1":
            environ["SERVER_PROTOCOL"] = "HTTP/1.0"
            environ.pop("HTTP_EXPECT", None)  # It would not understand 100 Continue.
        elif "HTTP_HOST" not in environ:
            raise _malformed("it has no Host header")
        if "," in environ.get("HTTP_HOST", ""):
            raise _malformed("it has more than one Host")
        if int(environ.get("CONTENT_LENGTH", "").lstrip("0") or 0) > self._max_body:
            raise too_large(self._max_body)

    def on_body(self, piece: bytes) -> None:
        self._since_progress = 0
        self.body.write(piece)
        if self.body.tell() > self._max_body:
            raise too_large(self._max_body)

    def on_message_complete(self) -> None:
        if environ := self.environ:
            environ[keys.BODY] = self.body.getvalue()
            self.begun, self.environ, self.body = False, None, io.BytesIO()
            self._deliver(environ)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Read the request again as plain HTTP/1.1.

        Java's client and `curl --http2` offer an upgrade, at which llhttp skips the body.
        """
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        if method == b"CONNECT":
            raise _malformed("this is not a proxy")
        lines = [b"%s: %s\r\n" % pair for pair in self._headers if pair[0].lower() != b"upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        self.feed(
            b"%s %s HTTP/%s\r\n%s\r\n%s" % (method, self._url, version, b"".join(lines), rest)
        )


def reply_head(reply: Reply, keep_alive: bool) -> bytes:
    headers = "\r\n".join(map(": ".join, reply.headers))
    head = (
        f"HTTP/1.1 {reply.status}\r\nDate: {_date(int(time.time()))}\r\n"
        f"Connection: {'keep-alive' if keep_alive else 'close'}\r\n{headers}\r\n\r\n"
    )
    return head.encode("latin-1")


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True)


@lru_cache(maxsize=256)
def _environ_key(name: bytes) -> str:
    if b"_" in name:  # It could pose as the header with a hyphen, which a proxy may have vetted.
        return "wxb.ignored_headers"
    key = name.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"


@lru_cache(maxsize=256)
def _target(url: bytes) -> tuple[str, str]:
    parts = httptools.parse_url(url)
    path, query = unquote_to_bytes(parts.path or b"/"), parts.query or b""
    return path.decode("latin-1"), query.decode("latin-1")


def _malformed(cause: str) -> WxbError:
    return WxbError(f"The request is not valid HTTP/1.1 ({cause}).", "invalid_http")


def _head_too_large() -> WxbError:
    message = (
        f"The request has more than {_MAX_HEADERS} headers, or {_MAX_HEAD_BYTES:,} bytes of them."
    )
    return WxbError(message, "headers_too_large", 431)
