"""Flask, less some per-request work that gives the same result each time.

Every override behaves as stock Flask does, and rests on public names only.
docs/benchmarks.md has what each is worth.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from http import HTTPStatus
from operator import itemgetter
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
import msgspec
from werkzeug.routing import MapAdapter

_STATUS_LINES = {status.value: f"{status.value} {status.phrase.upper()}" for status in HTTPStatus}
_MOST_ADAPTERS = 256
_encode = msgspec.json.Encoder().encode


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


class LeanFlask(flask.Flask):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._adapters: dict[tuple[Any, ...], MapAdapter] = {}

    def create_url_adapter(self, request: flask.Request | None) -> MapAdapter | None:
        """Requests for one address share Flask's adapter, and the route that it matched."""
        if request is None or _host_settings(self.config) != (None, None):
            return super().create_url_adapter(request)
        get = request.environ.get
        key = (
            *(
                request.method,
                request.scheme,
                request.root_path,
                request.path,
                request.query_string,
            ),
            *(get("HTTP_HOST") or request.server, get("HTTP_UPGRADE")),
        )
        if not (adapter := self._adapters.get(key)) and (
            adapter := super().create_url_adapter(request)
        ):
            if len(self._adapters) >= _MOST_ADAPTERS:
                self._adapters.clear()
            adapter.match = _remembering(adapter.match)  # type: ignore[method-assign]
            self._adapters[key] = adapter
        return adapter


_host_settings = itemgetter("TRUSTED_HOSTS", "SERVER_NAME")


def _remembering(match: Callable[..., Any]) -> Callable[..., Any]:
    found = lru_cache(maxsize=1)(lambda: match(return_rule=True))

    def remembered(*arguments: Any, **options: Any) -> Any:
        if arguments or options != {"return_rule": True}:
            return match(*arguments, **options)
        rule, values = found()
        return rule, dict(values)

    return remembered
