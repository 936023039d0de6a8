"""What happens before and after every request: the API key, the request id, metrics and the log."""

import logging
import random
import re
from time import perf_counter
from typing import Any

import flask

from wxb_service import cors, keys
from wxb_service.auth import check_key
from wxb_service.context import current
from wxb_service.lean import with_headers
from wxb_service.logs import log

_OPEN_BLUEPRINTS = {"probes", "pages"}
_PLAIN_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)


def admit() -> None:
    service, request = current()
    environ = request.environ
    if keys.STARTED not in environ:
        environ[keys.STARTED] = perf_counter()
        service.store.watch()  # Our worker has done so before its first request.
    if keys.REFUSAL in environ:
        raise environ.pop(keys.REFUSAL)
    key = service.settings.api_key
    if (
        key
        and request.url_rule
        and request.blueprint not in _OPEN_BLUEPRINTS
        and not cors.is_preflight(environ)
    ):
        check_key(environ, key)


def record(response: flask.Response) -> flask.Response:
    service, request = current()
    environ, now = request.environ, perf_counter()
    identifier, seconds = request_id(environ), now - environ.get(keys.STARTED, now)
    headers = [("X-Request-ID", identifier)]
    if service.settings.cors_origin:
        headers += cors.headers_for(environ, service.settings.origins)
    status = with_headers(response, headers)
    route = request.url_rule.rule if request.url_rule else "(none)"
    service.metrics.count_request(route, status, seconds)
    if keys.SCHEDULE not in environ:  # Our worker does it once for many requests.
        service.metrics.publish_counts()
        service.metrics.publish_seconds()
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
        identifier = environ["HTTP_X_REQUEST_ID"] = random.getrandbits(64).to_bytes(8).hex()
    return identifier
