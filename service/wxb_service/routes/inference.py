"""The Open Inference Protocol, as KServe's and Triton's clients speak it."""

from importlib.metadata import version as installed_version
from typing import Any

import flask
import msgspec
import numpy as np

from wxb.answers import Answers
from wxb.arrays import Bytes
from wxb.errors import ImageError, WxbError
from wxb.limits import Limits
from wxb.model import Model
from wxb.verdicts import VERDICTS
from wxb_service import lanes
from wxb_service.context import current
from wxb_service.decoding import decode_all, scoring_seconds
from wxb_service.intake import tensors
from wxb_service.intake.body import read_body
from wxb_service.lean import Answer, json_answer

blueprint = flask.Blueprint("inference", __name__, url_prefix="/v2")


@blueprint.get("")
@blueprint.get("/")
def server() -> Answer:
    extensions = ["binary_tensor_data", "classification"]
    return json_answer(
        {"name": "wxb", "version": installed_version("wxb"), "extensions": extensions}
    )


@blueprint.get("/models/<name>")
@blueprint.get("/models/<name>/versions/<version>")
def metadata(name: str, version: str | None = None) -> Answer:
    model = _model(name, version)
    inputs = {"pixels": ("UINT8", [-1, *model.shape]), "image": ("BYTES", [-1])}
    described = {
        side: [{"name": n, "datatype": kind, "shape": shape} for n, (kind, shape) in table.items()]
        for side, table in (("inputs", inputs), ("outputs", _outputs(model)))
    }
    return json_answer({"name": name, "platform": "wxb", "versions": [model.version], **described})


@blueprint.get("/models/<name>/ready")
@blueprint.get("/models/<name>/versions/<version>/ready")
def ready(name: str, version: str | None = None) -> Answer:
    return json_answer({"name": _model(name, version).name, "ready": True})


@blueprint.post("/models/<name>/infer")
@blueprint.post("/models/<name>/versions/<version>/infer")
def infer(name: str, version: str | None = None) -> Answer:
    service, request = current()
    model, limits = _model(name, version), service.settings.limits
    body = read_body(request, limits.request_bytes)
    asked, raw = tensors.parse(body, request.environ.get("HTTP_INFERENCE_HEADER_CONTENT_LENGTH"))
    wanted = _wanted(asked, model)
    answers = model.answers(_pixels(asked.inputs[0], raw, model, limits, request.environ))
    winners = [model.labels[row] for row in answers.winners.tolist()]
    verdicts = [VERDICTS[v] for v in answers.verdicts] if answers.verdicts is not None else []
    texts = {"label": winners, "verdict": verdicts}
    service.metrics.count_predictions(model.name, winners, verdicts)

    all_binary = bool(asked.parameters and asked.parameters.binary_data_output)
    outputs = [_output(each, model, answers, texts, all_binary) for each in wanted]
    answer: dict[str, Any] = {"model_name": model.name, "model_version": model.version}
    if asked.id is not None:
        answer["id"] = asked.id
    answer["outputs"] = [described for described, _ in outputs]
    if all("data" in described for described, _ in outputs):
        return json_answer(answer)
    head = msgspec.json.encode(answer)
    response = Answer(b"".join([head, *(raw for _, raw in outputs)]), "application/octet-stream")
    response.headers.add(tensors.HEADER, str(len(head)))
    return response


def _model(name: str, version: str | None) -> Model:
    model = current()[0].store.get(name)
    if version not in (None, model.version):
        message = f"{name} has no version {version!r}. It is at {model.version}."
        raise WxbError(message, "unknown_version", 404)
    return model


def _outputs(model: Model) -> dict[str, tuple[str, list[int]]]:
    per_class = "FP32", [-1, len(model.labels)]
    outputs = {"scores": per_class, "label": ("BYTES", [-1])}
    if model.has_probabilities:
        outputs["probabilities"] = per_class
    if model.header.decision:
        outputs["verdict"] = outputs["label"]
    return outputs


def _wanted(asked: tensors.Request, model: Model) -> list[tensors.Output]:
    known = _outputs(model)
    for output in asked.outputs or []:
        if output.name not in known:
            raise tensors.invalid(f"There is no output {output.name[:40]!r}. Use {list(known)}.")
        if (
            known[output.name][0] == "BYTES"
            and output.parameters
            and output.parameters.classification
        ):
            raise tensors.invalid(
                f"{output.name!r} cannot be ranked. Ask for classification on 'scores'."
            )
    return asked.outputs or [tensors.Output(name) for name in known]


def _pixels(
    tensor: tensors.Input, raw: memoryview, model: Model, limits: Limits, environ: dict[str, Any]
) -> Bytes:
    if tensor.name == "pixels":
        lanes.expect_work(environ, min(tensor.shape[0], 10**6) * scoring_seconds(model))
        return tensors.pixels(tensor, raw, model.shape, limits)
    if tensor.name != "image":
        raise tensors.invalid(f"There is no input {tensor.name[:40]!r}. Use 'pixels' or 'image'.")
    decoded = decode_all(tensors.files(tensor, raw, limits), model, limits, environ)
    pixels = np.empty((len(decoded), *model.shape), np.uint8)
    for index, picture in enumerate(decoded):
        if isinstance(picture, ImageError):  # A tensor has no place for one image's error.
            raise ImageError(f"Image {index}: {picture}", picture.code, picture.status)
        pixels[index] = picture.pixels
    return pixels


def _output(
    wanted: tensors.Output, model: Model, answers: Answers, texts: dict[str, Any], all_binary: bool
) -> tuple[dict[str, Any], bytes]:
    options = wanted.parameters or tensors.TensorParameters()
    binary = all_binary if options.binary_data is None else options.binary_data
    if wanted.name in texts:
        return tensors.output(wanted.name, texts[wanted.name], [len(answers.scores)], binary)
    values = getattr(answers, wanted.name)
    if not options.classification:
        return tensors.output(wanted.name, values, list(values.shape), binary)
    best = answers.ranking(min(options.classification, len(model.labels)))
    ranked = [
        f"{row[k]:.9g}:{k}:{model.labels[k]}"
        for row, order in zip(values.tolist(), best.tolist(), strict=True)
        for k in order
    ]
    return tensors.output(wanted.name, ranked, list(best.shape), binary)
