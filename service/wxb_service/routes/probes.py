"""Liveness and readiness. These need no API key, and so reveal nothing about a model."""

import flask

from wxb.errors import WxbError
from wxb_service.context import current
from wxb_service.lean import Answer, json_answer
from wxb_service.messages import Live, Ready

blueprint = flask.Blueprint("probes", __name__)


@blueprint.get("/healthz")
@blueprint.get("/v2/health/live")
def live() -> Answer:
    return json_answer(Live())


@blueprint.get("/readyz")
@blueprint.get("/v2/health/ready")
def ready() -> Answer:
    if not current()[0].store.models:
        raise WxbError("No model is loaded. Put one in the served folder.", "not_ready", 503)
    return json_answer(Ready())
