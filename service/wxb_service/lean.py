"""Flask, less the per-request work that this service has no use for.

Routing, contexts, hooks and error handlers are all still Flask's. Together these overrides save
about as much time as it takes to decode and score a small image.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
import msgspec
from flask.sessions import NullSession, SessionInterface
from werkzeug.datastructures import Headers
from werkzeug.routing import Map, MapAdapter

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}
_encode = msgspec.json.Encoder().encode


class Answer(flask.Response):
    """A finished body. Werkzeug's checks and header fix-ups for every other kind are skipped."""

    def __init__(self, body: bytes, content_type: str, status: int = 200) -> None:
        self.headers = Headers()
        self.headers._list = [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        self._status, self._status_code = _STATUS_LINES[status], status
        self.response, self.direct_passthrough, self._on_close = [body], False, []

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_response(self._status, self.headers._list)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else cast(list[bytes], self.response)


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer(_encode(value), "application/json", status)


class _Request(flask.Request):
    """Flask asks for the blueprints three times a request, and works them out each time."""

    @property
    def blueprints(self) -> list[str]:
        return _blueprints(self.url_rule.endpoint) if self.url_rule else []


@lru_cache(maxsize=256)
def _blueprints(endpoint: str) -> list[str]:
    """The endpoint a.b.view belongs to a.b and to a."""
    names = endpoint.split(".")
    return [".".join(names[:end]) for end in range(len(names) - 1, 0, -1)]


class _NoSessions(SessionInterface):
    _NONE = NullSession()

    def open_session(self, app: flask.Flask, request: flask.Request) -> NullSession:
        return self._NONE


class _RememberingAdapter(MapAdapter):
    """Matches its one method and path once."""

    _matched: Any = None

    def match(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs != {"return_rule": True}:
            return super().match(*args, **kwargs)
        self._matched = self._matched or super().match(return_rule=True)
        return self._matched[0], dict(self._matched[1])


@lru_cache(maxsize=256)
def _adapter(urls: Map, method: str, scheme: str, host: str, root: str, path: str) -> MapAdapter:
    return _RememberingAdapter(urls, host, root or "/", "", scheme, path, method)


class LeanFlask(flask.Flask):
    request_class = _Request
    session_interface = _NoSessions()

    def create_url_adapter(self, request: flask.Request | None) -> MapAdapter | None:
        if request is None:
            return None
        host = request.environ.get("HTTP_HOST", "localhost")
        where = request.method, request.scheme, host, request.root_path, request.path
        return _adapter(self.url_map, *where)

    def ensure_sync(self, func: Callable[..., Any]) -> Callable[..., Any]:
        return func
