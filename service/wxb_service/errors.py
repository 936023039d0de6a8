"""The one place where errors become answers."""

import logging

import flask
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from wxb.errors import ResourceError, WxbError, check_resources
from wxb.results import Failure
from wxb_service.context import current
from wxb_service.hooks import request_id
from wxb_service.lean import json_answer, with_headers
from wxb_service.logs import log

_HEADERS = {401: [("WWW-Authenticate", "Bearer")], 503: [("Retry-After", "1")]}


def answer_error(error: Exception) -> flask.Response:
    service, request = current()
    known = _in_our_words(error, request)
    service.metrics.count_errors([known.code])
    answer = json_answer(Failure(error=str(known), code=known.code), known.status)
    with_headers(answer, _HEADERS.get(known.status, []))
    if isinstance(error, MethodNotAllowed):
        answer.headers["Allow"] = ", ".join(sorted(error.valid_methods or ()))
    return answer


def _in_our_words(error: Exception, request: flask.Request) -> WxbError:
    if isinstance(error, WxbError):
        return error
    try:
        check_resources(error)
    except ResourceError as shortage:
        return shortage
    if isinstance(error, NotFound):
        return WxbError(f"There is no route {request.path!r}. See /docs.", "not_found", 404)
    if isinstance(error, MethodNotAllowed):
        allowed = " or ".join(sorted({*(error.valid_methods or ())} - {"HEAD", "OPTIONS"}))
        message = f"This route does not take {request.method}. Use {allowed}."
        return WxbError(message, "method_not_allowed", 405)
    if isinstance(error, HTTPException):
        return WxbError(error.description or error.name, "invalid_request", error.code)
    identifier = request_id(request.environ)
    log(logging.ERROR, "internal_error", error, request_id=identifier, path=request.path)
    message = f"The service failed. Its log has the cause, under request id {identifier}."
    return WxbError(message, "internal_error", 500)
