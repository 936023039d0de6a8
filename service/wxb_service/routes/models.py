"""What is served, and how it is doing."""

from weakref import WeakKeyDictionary

import flask

from wxb import pictures
from wxb.model import Model
from wxb_service import jobs
from wxb_service.context import current
from wxb_service.lean import Answer, json_answer, with_headers
from wxb_service.messages import Served
from wxb_service.scheduler import perform

blueprint = flask.Blueprint("models", __name__)

_drawn: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()


@blueprint.get("/models")
def index() -> Answer:
    store = current()[0].store
    described = [model.info() for _, model in sorted(store.models.items())]
    return json_answer(Served(store.default, described))


@blueprint.get("/models/<name>")
def describe(name: str) -> Answer:
    return json_answer(current()[0].store.get(name).info())


@blueprint.get("/models/<name>/templates.png")
def templates(name: str) -> Answer:
    service, request = current()
    model = service.store.get(name)
    if (label := request.args.get("label")) is not None:
        return picture_answer(pictures.png(pictures.template(model, label)), model)
    if model not in _drawn:
        seconds = 0.05 + 0.002 * min(len(model.labels), pictures.MOST_TILES)
        job = jobs.later(seconds, lambda: pictures.png(pictures.templates(model)))
        _drawn[model] = perform(job, request.environ)
    return picture_answer(_drawn[model], model)


@blueprint.get("/metrics")
def metrics() -> Answer:
    """Not a job: it must be answered most of all when the scheduler is refusing those."""
    return Answer(current()[0].metrics.exposition(), "text/plain; version=0.0.4; charset=utf-8")


def picture_answer(png: bytes, model: Model) -> Answer:
    """A picture has no other place to name the version that it is of."""
    with_headers(answer := Answer(png, "image/png"), [("X-Model-Version", model.version)])
    return answer
