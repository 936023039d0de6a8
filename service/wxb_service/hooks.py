"""What happens before and after every request: the API key, the request id, metrics and the log."""

import logging
import random
import re
from time import perf_counter
from typing import Any

import flask

from wxb_service import lanes
from wxb_service.auth import check_key
from wxb_service.context import current
from wxb_service.logs import log

_OPEN_BLUEPRINTS = {"probes", "pages"}
_PLAIN_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)


def admit() -> None:
    service, request = current()
    environ = request.environ
    if lanes.STARTED not in environ:
        environ[lanes.STARTED] = perf_counter()
    service.store.watch()
    if lanes.REFUSAL in environ:
        raise environ[lanes.REFUSAL]
    key = service.settings.api_key
    if key and request.url_rule and request.blueprint not in _OPEN_BLUEPRINTS:
        check_key(environ, key)


def record(response: flask.Response) -> flask.Response:
    service, request = current()
    identifier, status = request_id(request.environ), response.status_code
    seconds = perf_counter() - request.environ.get(lanes.STARTED, perf_counter())
    response.headers.add("X-Request-ID", identifier)
    route = request.url_rule.rule if request.url_rule else "(none)"
    service.metrics.count_request(route, status, seconds)
    if service.settings.access_log:
        log(
            logging.INFO,
            "request",
            request_id=identifier,
            client=request.remote_addr,
            method=request.method,
            path=request.path,
            status=status,
            ms=round(seconds * 1000, 3),
        )
    return response


def request_id(environ: dict[str, Any]) -> str:
    """The client's own, if it is a plain token; else a new one, kept for this request."""
    identifier: str | None = environ.get("HTTP_X_REQUEST_ID")
    if not identifier or not _PLAIN_ID.fullmatch(identifier):
        identifier = environ["HTTP_X_REQUEST_ID"] = f"{random.getrandbits(64):016x}"
    return identifier
