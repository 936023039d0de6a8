"""The routes that take images."""

from collections.abc import Iterator

import flask
import msgspec

from wxb import pictures
from wxb.errors import ImageError, WxbError
from wxb.images import Picture, from_array
from wxb.limits import Limits
from wxb.model import Model
from wxb.results import Failure, Prediction
from wxb_service import jobs, keys
from wxb_service.context import current
from wxb_service.intake import uploads
from wxb_service.intake.body import Body, read_body, unpacked
from wxb_service.lean import Answer, json_answer
from wxb_service.messages import Batch
from wxb_service.routes.models import picture_answer
from wxb_service.scheduler import Expect, Job, costs, perform

blueprint = flask.Blueprint("predict", __name__)

_SCORES_A_PIECE = 4096
_STREAMED_FROM = 8 * _SCORES_A_PIECE


@blueprint.post("/predict")
@blueprint.post("/models/<name>/predict")
def predict(name: str | None = None) -> Answer:
    service, request = current()
    model, limits = service.store.get(name), service.settings.limits
    job = jobs.predict(read_body(request, limits), model, _top_k(request), limits)
    prediction = perform(job, request.environ)
    service.metrics.count_prediction(model.name, prediction.label, prediction.verdict)
    return json_answer(prediction)


@blueprint.post("/predict/batch")
@blueprint.post("/models/<name>/predict/batch")
def predict_batch(name: str | None = None) -> flask.Response:
    service, request = current()
    model, top_k, limits = service.store.get(name), _top_k(request), service.settings.limits
    names, scored = perform(_batch(read_body(request, limits), model, limits), request.environ)
    service.metrics.count_answers(model, scored.answers)
    service.metrics.count_errors(e.code for e in scored.outcomes if isinstance(e, ImageError))
    pieces = _written(model, top_k, names, scored)
    if len(names) * min(top_k or len(model.labels), len(model.labels)) < _STREAMED_FROM:
        return Answer(b"".join(pieces), "application/json")
    # 1,024 images of 1,000 classes are 8 MB of scores, but 89 MB of JSON.
    request.environ[keys.STREAM_BYTES] = 2 * scored.answers.scores.nbytes
    return flask.Response(pieces, content_type="application/json")


@blueprint.post("/explain")
@blueprint.post("/models/<name>/explain")
def explain(name: str | None = None) -> Answer:
    service, request = current()
    model, limits, label = (
        service.store.get(name),
        service.settings.limits,
        request.args.get("label"),
    )
    accepted = request.accept_mimetypes.best_match(["application/json", "image/png"])
    form = request.args.get("format", "png" if accepted == "image/png" else "json")
    if form not in ("json", "png"):
        raise WxbError(f"format is {form!r}, but must be json or png.", "invalid_parameter")

    def explained(picture: Picture) -> Answer:
        explanation = model.explain(picture.pixels, label)
        if form == "png":
            return picture_answer(pictures.png(pictures.heat_map(explanation)), model)
        return json_answer(explanation)

    job = jobs.with_picture(read_body(request, limits), model, limits, explained)
    return perform(job, request.environ)


@blueprint.post("/models/<name>/preview")
def preview(name: str) -> Answer:
    service, request = current()
    model, limits = service.store.get(name), service.settings.limits
    job = jobs.with_picture(
        read_body(request, limits),
        model,
        limits,
        lambda seen: pictures.png(from_array(seen.pixels)),
    )
    return picture_answer(perform(job, request.environ), model)


def _batch(body: Body, model: Model, limits: Limits) -> Job[tuple[list[str | None], jobs.Scored]]:
    data = yield from unpacked(body, limits)
    files = uploads.many_images(data, body.content_type, limits)
    then = Expect(
        costs.writing(min(len(files) * len(model.labels), _STREAMED_FROM)), body.growth(data)
    )
    scored = yield from jobs.score_files([file.data for file in files], model, limits, then)
    return [file.filename for file in files], scored


def _written(
    model: Model, top_k: int | None, names: list[str | None], scored: jobs.Scored
) -> Iterator[bytes]:
    """A `Batch` as JSON, a few images at a time."""
    yield msgspec.json.encode(Batch(model.name, model.version, [])).removesuffix(b"]}")
    step, done = max(1, _SCORES_A_PIECE // len(model.labels)), 0
    for start in range(0, len(names), step):
        outcomes = scored.outcomes[start : start + step]
        readable = sum(not isinstance(outcome, ImageError) for outcome in outcomes)
        answers = scored.answers.only(slice(done, done := done + readable))
        predictions = iter(model.predictions(answers, top_k))
        results: list[Prediction | Failure] = []
        for name, outcome in zip(names[start : start + step], outcomes, strict=True):
            if isinstance(outcome, ImageError):
                results.append(Failure(filename=name, error=str(outcome), code=outcome.code))
            else:
                results.append(each := next(predictions))
                each.model, each.version, each.filename, each.resized_from = (
                    None,
                    None,
                    name,
                    outcome,
                )
        yield b"," * bool(start) + msgspec.json.encode(results)[1:-1]
    yield b"]}"


def _top_k(request: flask.Request) -> int | None:
    text = request.args.get("top_k") if request.query_string else None
    if text is None:
        return None
    digits = text.lstrip("0")
    if not (digits.isascii() and digits.isdigit()):
        message = f"top_k is {text[:40]!r}, but must be a whole number, 1 or more."
        raise WxbError(message, "invalid_parameter")
    return int(digits[:9])
