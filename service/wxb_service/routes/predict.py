"""The routes that take images."""

import flask
import msgspec

from wxb import pictures
from wxb.errors import ImageError, WxbError
from wxb.images import Picture, from_array
from wxb.model import Model
from wxb.results import Failure
from wxb_service.context import Service, current
from wxb_service.decoding import decode_all, decode_one
from wxb_service.intake import uploads
from wxb_service.lean import Answer, json_answer

blueprint = flask.Blueprint("predict", __name__)

_SCORED_TOGETHER = 64


@blueprint.post("/predict")
@blueprint.post("/models/<name>/predict")
def predict(name: str | None = None) -> Answer:
    service, request = current()
    model, top_k = service.store.get(name), _top_k(request)
    [prediction] = model.classify([_picture(service, request, model)], top_k)
    service.metrics.count_predictions(model.name, [prediction.label], [prediction.verdict])
    return json_answer(prediction)


@blueprint.post("/predict/batch")
@blueprint.post("/models/<name>/predict/batch")
def predict_batch(name: str | None = None) -> Answer:
    service, request = current()
    model, top_k, limits = service.store.get(name), _top_k(request), service.settings.limits
    files = uploads.many_images(request, limits)
    decoded = decode_all([file.data for file in files], model, limits, request.environ)
    answers: list[Failure | msgspec.Raw] = []
    winners, verdicts = [], []
    # In pieces, each written at once: 1,024 images of 1,000 classes are a million objects.
    for start in range(0, len(files), _SCORED_TOGETHER):
        piece = decoded[start : start + _SCORED_TOGETHER]
        scored = iter(model.classify([p for p in piece if isinstance(p, Picture)], top_k))
        for picture, file in zip(piece, files[start:], strict=False):
            if isinstance(picture, ImageError):
                service.metrics.errors.labels(picture.code).inc()
                answers.append(
                    Failure(filename=file.filename, error=str(picture), code=picture.code)
                )
            else:
                prediction = next(scored)
                prediction.filename, prediction.model, prediction.version = (
                    file.filename,
                    None,
                    None,
                )
                winners.append(prediction.label)
                verdicts.append(prediction.verdict)
                answers.append(msgspec.Raw(msgspec.json.encode(prediction)))
    service.metrics.count_predictions(model.name, winners, verdicts)
    return json_answer({"model": model.name, "version": model.version, "predictions": answers})


@blueprint.post("/explain")
@blueprint.post("/models/<name>/explain")
def explain(name: str | None = None) -> Answer:
    service, request = current()
    model = service.store.get(name)
    accepted = request.accept_mimetypes.best_match(["application/json", "image/png"])
    form = request.args.get("format", "png" if accepted == "image/png" else "json")
    if form not in ("json", "png"):
        raise WxbError(f"format is {form!r}, but must be json or png.", "invalid_parameter")
    explanation = model.explain(_picture(service, request, model).pixels, request.args.get("label"))
    if form == "png":
        return Answer(pictures.png(pictures.heat_map(explanation)), "image/png")
    return json_answer(explanation)


@blueprint.post("/models/<name>/preview")
def preview(name: str) -> Answer:
    service, request = current()
    pixels = _picture(service, request, service.store.get(name)).pixels
    return Answer(pictures.png(from_array(pixels)), "image/png")


def _picture(service: Service, request: flask.Request, model: Model) -> Picture:
    limits = service.settings.limits
    return decode_one(uploads.one_image(request, limits).data, model, limits, request.environ)


def _top_k(request: flask.Request) -> int | None:
    text = request.args.get("top_k") if request.query_string else None
    if text is None:
        return None
    digits = text.lstrip("0")
    if not (digits.isascii() and digits.isdigit()):
        message = f"top_k is {text[:40]!r}, but must be a whole number, 1 or more."
        raise WxbError(message, "invalid_parameter")
    return int(digits[:9])
