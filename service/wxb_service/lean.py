"""Flask, less some per-request work that gives the same result each time.

Every override behaves as stock Flask does, and rests on public names only.
docs/benchmarks.md has what each is worth.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from http import HTTPStatus
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
import msgspec
from flask.ctx import RequestContext
from flask.sessions import NullSession, SecureCookieSession, SecureCookieSessionInterface
from werkzeug.routing import MapAdapter

_STATUS_LINES = {status.value: f"{status.value} {status.phrase.upper()}" for status in HTTPStatus}
_MOST_ADAPTERS = 256
_encode = msgspec.json.Encoder().encode

request_context: Callable[[], RequestContext] = flask.globals.request_ctx._get_current_object  # type: ignore[attr-defined]
"""The context itself, by Werkzeug's documented way. Each use of a proxy costs a microsecond."""


class Answer(flask.Response):
    """A finished body. It becomes a full Werkzeug response only once somebody treats it as one."""

    def __init__(self, body: bytes, content_type: str, status: int = 200) -> None:
        headers = [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        self.__dict__["plain"] = body, status, headers

    def __getattr__(self, name: str) -> Any:
        self._fill()
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._fill()
        super().__setattr__(name, value)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not (plain := self.__dict__.get("plain")):
            return super().__call__(environ, start_response)
        body, status, headers = plain
        start_response(_STATUS_LINES[status], headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _fill(self) -> None:
        if plain := self.__dict__.pop("plain", None):
            super().__init__(*plain)


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer(_encode(value), "application/json", status)


def with_headers(response: flask.Response, headers: list[tuple[str, str]]) -> int:
    """Add headers that are known to be well formed, and return the status."""
    if plain := response.__dict__.get("plain"):
        plain[2].extend(headers)
        return int(plain[1])
    response.headers.extend(headers)
    return response.status_code


class _Sessions(SecureCookieSessionInterface):
    """With no secret key, every request's session is the same empty, unchangeable one."""

    _NONE = NullSession()

    def open_session(self, app: flask.Flask, request: flask.Request) -> SecureCookieSession | None:
        return super().open_session(app, request) if app.config["SECRET_KEY"] else self._NONE


class _Request(flask.Request):
    def close(self) -> None:
        """There is nothing to close until `files`, a cached property, has been read."""
        if "files" in vars(self):
            super().close()


class LeanFlask(flask.Flask):
    request_class = _Request
    session_interface = _Sessions()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._adapters: dict[tuple[Any, ...], MapAdapter] = {}
        self._sealed: object = None
        self._direct: set[str] | None = None

    def seal(self) -> None:
        """Promise that the views and hooks so far need nothing from Flask but to be called.

        They are not async, and leave the session and `after_this_request` alone. Views return a
        response, and `before_request` hooks return nothing. If anybody adds to the app afterwards,
        every request takes Flask's own way.
        """
        self._sealed = self._parts()

    def full_dispatch_request(self) -> flask.Response:
        if self._direct is None:  # From its first request on, Flask lets nothing be added.
            self._direct = self._direct_endpoints()
            return super().full_dispatch_request()
        request = request_context().request
        if (
            not (request.url_rule and request.url_rule.endpoint in self._direct)
            or request.method == "OPTIONS"
            or flask.request_started.receivers
            or flask.request_finished.receivers
        ):
            return super().full_dispatch_request()
        try:
            for before in self.before_request_funcs[None]:
                before()
            view: Callable[..., Any] = self.view_functions[request.url_rule.endpoint]
            response: flask.Response = view(**request.view_args or {})
        except Exception as error:
            return self.finalize_request(self.handle_user_exception(error))
        for after in reversed(self.after_request_funcs[None]):
            response = after(response)
        return response

    def do_teardown_request(self, *error: Any) -> None:
        if self.teardown_request_funcs or flask.request_tearing_down.receivers:
            super().do_teardown_request(*error)

    def create_url_adapter(self, request: flask.Request | None) -> MapAdapter | None:
        """Requests for one address share Flask's adapter, and the route that it matched."""
        if request is None or _host_settings(self.config) != (None, None):
            return super().create_url_adapter(request)
        get = request.environ.get
        key = _address(request), get("HTTP_HOST") or request.server, get("HTTP_UPGRADE")
        if not (adapter := self._adapters.get(key)) and (
            adapter := super().create_url_adapter(request)
        ):
            if len(self._adapters) >= _MOST_ADAPTERS:
                self._adapters.clear()
            adapter.match = _remembering(adapter.match)  # type: ignore[method-assign]
            self._adapters[key] = adapter
        return adapter

    def _direct_endpoints(self) -> set[str]:
        """The sealed views, but for those whose blueprint has hooks of its own."""
        if self._parts() != self._sealed or self.url_value_preprocessors:
            return set()
        hooked = tuple(
            f"{name}." for name in (*self.before_request_funcs, *self.after_request_funcs)
        )
        return {endpoint for endpoint in self.view_functions if not endpoint.startswith(hooked)}

    def _parts(self) -> object:
        hooks = [*chain(*self.before_request_funcs.values(), *self.after_request_funcs.values())]
        return hooks, dict(self.view_functions), self.session_interface, self.secret_key


_address = attrgetter("method", "scheme", "root_path", "path", "query_string")
_host_settings = itemgetter("TRUSTED_HOSTS", "SERVER_NAME")


def _remembering(match: Callable[..., Any]) -> Callable[..., Any]:
    found = lru_cache(maxsize=1)(lambda: match(return_rule=True))

    def remembered(*arguments: Any, **options: Any) -> Any:
        if arguments or options != {"return_rule": True}:
            return match(*arguments, **options)
        rule, values = found()
        return rule, dict(values)

    return remembered
