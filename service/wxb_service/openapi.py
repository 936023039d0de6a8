"""The API's description. Answers' schemas come from the types that the routes really return."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from wxb.results import Explanation, Failure, ModelInfo, Prediction

Json = dict[str, Any]

_BLUE_DOT = "UDYgMSAxIDI1NQoAAP8="  # A PPM file of one pixel.
_STRING: Json = {"type": "string"}
_FILE: Json = {"type": "string", "format": "binary"}
_BASE64: Json = {"type": "string", "description": "An image file in base64, or a data: URL."}
_PNG: Json = {"image/png": {"schema": _FILE}}
_ERRORS = {
    "400": "A bad image, parameter or body; or no default model.",
    "401": "The API key is missing or wrong.",
    "404": "No such model or version.",
    "413": "Over a limit.",
    "415": "Not one of the image formats, or an unknown Content-Encoding.",
    "503": "Busy, or the model is unavailable. See Retry-After.",
    "default": "Any other error.",
}


@cache
def document() -> Json:
    types = Prediction, Failure, Explanation, ModelInfo
    _, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "wxb",
            "version": version("wxb"),
            "description": "A linear image classifier: W·x + b.",
        },
        "paths": _image_paths() | _model_paths() | _protocol_paths(),
        "security": [{}, {"apiKey": []}],
        "components": {
            "schemas": _without_tuples(schemas),
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _image_paths() -> Json:
    one = {
        "multipart/form-data": {"schema": _object(image=_FILE)},
        "application/octet-stream": {"schema": _FILE},
        **_json(_object(image=_BASE64)),
    }
    many = {
        "multipart/form-data": {"schema": _object(images=_array(_FILE))},
        **_json(_object(images=_array(_BASE64))),
    }
    outcome = {"oneOf": [_named("Prediction"), _named("Failure")]}
    batch = _json(_object(model=_STRING, version=_STRING, predictions=_array(outcome)))
    top_k = {"top_k": {"type": "integer", "minimum": 1, "description": "By default, all classes."}}
    explain = {
        "label": {**_STRING, "description": "By default, the winning class."},
        "format": {"enum": ["json", "png"], "description": "png gives a heat map."},
    }
    actions = [
        ("predict", "Classify one image", _json(_named("Prediction")), one, top_k),
        ("predict/batch", "Classify many images", batch, many, top_k),
        (
            "explain",
            "What each pixel added to a score",
            _json(_named("Explanation")) | _PNG,
            one,
            explain,
        ),
    ]
    paths: Json = {}
    for action, summary, *details in actions:
        paths |= _route("Images", f"/models/{{name}}/{action}", summary, *details)
        paths |= _route("Default model", f"/{action}", summary, *details)
    return paths | _route("Images", "/models/{name}/preview", "What the model sees", _PNG, one)


def _model_paths() -> Json:
    listed = _object(default={"type": ["string", "null"]}, models=_array(_named("ModelInfo")))
    one_class = {"label": {**_STRING, "description": "This class alone, with no caption."}}
    return (
        _route("Models", "/models", "What is served", _json(listed))
        | _route("Models", "/models/{name}", "One model", _json(_named("ModelInfo")))
        | _route(
            "Models",
            "/models/{name}/templates.png",
            "Its templates or filters",
            _PNG,
            query=one_class,
        )
        | _route("Operations", "/healthz", "The process is alive", _flags("live"))
        | _route("Operations", "/readyz", "A model is loaded", _flags("ready"))
        | _route(
            "Operations", "/metrics", "Prometheus metrics", {"text/plain": {"schema": _STRING}}
        )
    )


def _protocol_paths() -> Json:
    tag, shape = "Open Inference Protocol", _array({"type": "integer"})
    tensor = _object(name=_STRING, datatype=_STRING, shape=shape)
    given = _object(
        name={"enum": ["pixels", "image"]},
        datatype={"enum": ["UINT8", "BYTES"]},
        shape=shape,
        data={"type": "array", "description": "Bytes in row-major order, or files in base64."},
    )
    wanted = _object(name={"enum": ["scores", "label", "probabilities", "verdict"]})
    request = _object(inputs=_array(given) | {"minItems": 1, "maxItems": 1})
    request["properties"] |= {"id": _STRING, "outputs": _array(wanted)}
    blue_dot = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [_BLUE_DOT]}
    request["examples"] = [{"inputs": [blue_dot]}]
    answer = _json(_object(model_name=_STRING, model_version=_STRING, outputs=_array(tensor)))
    answer["application/octet-stream"] = {"schema": _FILE}
    tensors = {"inputs": _array(tensor), "outputs": _array(tensor)}
    metadata = _object(name=_STRING, platform=_STRING, versions=_array(_STRING), **tensors)
    server = _object(name=_STRING, version=_STRING, extensions=_array(_STRING))
    paths = (
        _route(tag, "/v2", "The server", _json(server))
        | _route(tag, "/v2/health/live", "The process is alive", _flags("live"))
        | _route(tag, "/v2/health/ready", "A model is loaded", _flags("live", "ready"))
    )
    for model in "/v2/models/{name}", "/v2/models/{name}/versions/{version}":
        paths |= _route(tag, model, "A model's tensors", _json(metadata))
        paths |= _route(tag, f"{model}/ready", "The model is loaded", _flags("ready"))
        paths |= _route(tag, f"{model}/infer", "Score tensors", answer, _json(request))
    return paths


def _route(
    tag: str,
    path: str,
    summary: str,
    answer: Json,
    body: Json | None = None,
    query: Json | None = None,
) -> Json:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _STRING}
        for name in ("name", "version")
        if f"{{{name}}}" in path
    ]
    parameters += [{"name": name, "in": "query", "schema": s} for name, s in (query or {}).items()]
    responses = {"200": {"description": "OK", "content": answer}}
    for status, cause in _ERRORS.items():
        if body or status not in ("413", "415"):
            responses[status] = {"description": cause, "content": _json(_named("Failure"))}
    operation = {
        "tags": [tag],
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    }
    if body:
        return {path: {"post": {**operation, "requestBody": {"required": True, "content": body}}}}
    return {path: {"get": operation}}


def _without_tuples(schema: Any) -> Any:
    """Our tuples are lists of one type, and many tools misread `prefixItems`."""
    if isinstance(schema, list):
        return [_without_tuples(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: _without_tuples(value) for key, value in schema.items()}
    if items := plain.pop("prefixItems", None):
        plain["items"] = items[0]
    return plain


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _flags(*names: str) -> Json:
    return _json(_object(**{name: {"type": "boolean"} for name in names}))
