"""The Open Inference Protocol, as KServe's and Triton's clients speak it."""

from importlib.metadata import version as installed_version

import flask
import msgspec

from wxb.answers import Answers
from wxb.errors import ImageError, WxbError
from wxb.limits import Limits
from wxb.model import Model
from wxb.verdicts import VERDICTS
from wxb_service import jobs
from wxb_service.context import current
from wxb_service.intake import tensors
from wxb_service.intake.body import Body, read_body, unpacked
from wxb_service.lean import Answer, json_answer, with_headers
from wxb_service.scheduler import Expect, Job, costs, perform

blueprint = flask.Blueprint("inference", __name__, url_prefix="/v2")


@blueprint.get("")
@blueprint.get("/")
def server() -> Answer:
    extensions = ["binary_tensor_data", "classification"]
    return json_answer(tensors.ServerMetadata("wxb", installed_version("wxb"), extensions))


@blueprint.get("/models/<name>")
@blueprint.get("/models/<name>/versions/<version>")
def metadata(name: str, version: str | None = None) -> Answer:
    model = _model(name, version)
    takes = {"pixels": ("UINT8", [-1, *model.shape]), "image": ("BYTES", [-1])}
    inputs, outputs = (
        [tensors.TensorInfo(each, *side[each]) for each in side]
        for side in (takes, _outputs(model))
    )
    return json_answer(tensors.ModelMetadata(name, "wxb", [model.version], inputs, outputs))


@blueprint.get("/models/<name>/ready")
@blueprint.get("/models/<name>/versions/<version>/ready")
def ready(name: str, version: str | None = None) -> Answer:
    return json_answer(tensors.ModelReady(_model(name, version).name, True))


@blueprint.post("/models/<name>/infer")
@blueprint.post("/models/<name>/versions/<version>/infer")
def infer(name: str, version: str | None = None) -> Answer:
    service, request = current()
    model, limits = _model(name, version), service.settings.limits
    json_length = request.environ.get("HTTP_INFERENCE_HEADER_CONTENT_LENGTH")
    job = _inferred(read_body(request, limits), json_length, model, limits)
    answers, response = perform(job, request.environ)
    service.metrics.count_answers(model, answers)
    return response


def _inferred(
    body: Body, json_length: str | None, model: Model, limits: Limits
) -> Job[tuple[Answers, Answer]]:
    # Raw tensors need no parsing, however large they are.
    is_raw = json_length is not None and len(json_length) < 5 and not body.is_compressed
    data = body.data if is_raw else (yield from unpacked(body, limits))
    asked, raw = tensors.parse(data, json_length)
    wanted, [tensor] = _wanted(asked, model), asked.inputs
    all_binary = bool(asked.parameters and asked.parameters.binary_data_output)
    values = min(tensor.shape[0], limits.request_images) * len(model.labels) * len(wanted)
    then = Expect(costs.writing(values), body.growth(data))
    if tensor.name == "pixels":
        answers = yield from jobs.score_pixels(
            tensors.pixels(tensor, raw, model.shape, limits), model, then
        )
    elif tensor.name == "image":
        answers, outcomes = yield from jobs.score_files(
            tensors.files(tensor, raw, limits), model, limits, then
        )
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, ImageError):  # A tensor has no place for one image's error.
                raise ImageError(f"Image {index}: {outcome}", outcome.code, outcome.status)
    else:
        raise tensors.invalid(f"There is no input {tensor.name[:40]!r}. Use 'pixels' or 'image'.")

    results, raws = zip(
        *(_output(each, model, answers, all_binary) for each in wanted), strict=True
    )
    message = tensors.Response(
        model_name=model.name, model_version=model.version, id=asked.id, outputs=list(results)
    )
    if not any(result.parameters for result in results):
        return answers, json_answer(message)
    head = msgspec.json.encode(message)
    response = Answer(b"".join([head, *raws]), "application/octet-stream")
    with_headers(response, [(tensors.HEADER, str(len(head)))])
    return answers, response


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
    if len({output.name for output in asked.outputs or []}) < len(asked.outputs or []):
        raise tensors.invalid("An output is asked for twice. Name each once.")
    return asked.outputs or [tensors.Output(name) for name in known]


def _output(
    wanted: tensors.Output, model: Model, answers: Answers, all_binary: bool
) -> tuple[tensors.Result, bytes]:
    options = wanted.parameters or tensors.TensorParameters()
    binary = all_binary if options.binary_data is None else options.binary_data
    if wanted.name in ("label", "verdict"):
        names, places = (
            (model.labels, answers.winners)
            if wanted.name == "label"
            else (VERDICTS, answers.verdicts)
        )
        texts = [names[place] for place in places.tolist()] if places is not None else []
        return tensors.output(wanted.name, texts, [len(texts)], binary)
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
