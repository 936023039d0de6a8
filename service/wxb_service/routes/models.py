"""What is served, and how it is doing."""

from weakref import WeakKeyDictionary

import flask
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from wxb import pictures
from wxb.model import Model
from wxb_service import lanes
from wxb_service.context import current
from wxb_service.lean import Answer, json_answer

blueprint = flask.Blueprint("models", __name__)

_drawn: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()


@blueprint.get("/models")
def index() -> Answer:
    store = current()[0].store
    described = [model.info() for _, model in sorted(store.models.items())]
    return json_answer({"default": store.default, "models": described})


@blueprint.get("/models/<name>")
def describe(name: str) -> Answer:
    return json_answer(current()[0].store.get(name).info())


@blueprint.get("/models/<name>/templates.png")
def templates(name: str) -> Answer:
    service, request = current()
    model = service.store.get(name)
    if (label := request.args.get("label")) is not None:
        return Answer(pictures.png(pictures.template(model, label)), "image/png")
    if model not in _drawn:
        lanes.expect_work(request.environ, 0.05 + 0.002 * len(model.labels))
        _drawn[model] = pictures.png(pictures.templates(model))
    return Answer(_drawn[model], "image/png")


@blueprint.get("/metrics")
def metrics() -> Answer:
    service, request = current()
    classes = sum(len(model.labels) for model in service.store.models.values())
    lanes.expect_work(request.environ, 2e-5 * classes)  # A series for each class.
    return Answer(service.metrics.exposition(), CONTENT_TYPE_PLAIN_0_0_4)
