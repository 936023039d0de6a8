"""The web page and the API's description. They hold no model data, so they need no API key."""

from pathlib import Path

import flask
import flask_swagger_ui

from wxb_service import openapi
from wxb_service.context import current
from wxb_service.lean import Answer, json_answer

blueprint = flask.Blueprint("pages", __name__)

_STATIC = Path(__file__).parent.parent / "static"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'"


@blueprint.get("/")
def home() -> flask.Response:
    return static("index.html")


@blueprint.get("/docs")
def docs() -> flask.Response:
    return static("docs.html")


@blueprint.get("/docs/")
def docs_with_a_slash() -> flask.Response:
    """The redirect is relative, so that it keeps a proxy's path prefix."""
    return flask.Response(status=308, headers={"Location": "../docs"})


@blueprint.get("/openapi.json")
def description() -> Answer:
    service = current()[0]
    models = service.store.models
    example = models.get(service.store.default or min(models, default=""))
    return json_answer(openapi.document(None if service.settings.api_key else example))


@blueprint.get("/static/<path:name>")
def static(name: str) -> flask.Response:
    return flask.send_from_directory(_STATIC, name)


@blueprint.get("/swagger/<name>")
def swagger(name: str) -> flask.Response:
    return flask.send_from_directory(Path(flask_swagger_ui.__file__).parent / "dist", name)


@blueprint.after_request
def restrict(response: flask.Response) -> flask.Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
