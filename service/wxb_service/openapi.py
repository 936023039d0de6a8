"""The API's description. Each JSON schema comes from the type that a route reads or fills."""

import base64
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from wxb.model import Model
from wxb.results import Explanation, Failure, ModelInfo, Prediction
from wxb_service.intake import tensors
from wxb_service.messages import Batch, Images, Live, Ready, Served

Json = dict[str, Any]

_TYPES = (
    *(Prediction, Failure, Explanation, ModelInfo, Images, Served, Live, Ready),
    *(
        tensors.Request,
        tensors.Response,
        tensors.ModelMetadata,
        tensors.ModelReady,
        tensors.ServerMetadata,
    ),
)
_REFERENCE = "#/components/schemas/{name}"
_FILE: Json = {"type": "string", "format": "binary"}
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
_PARAMETERS: dict[str, tuple[str, Json]] = {
    "name": ("The model's name, as GET /models lists it.", {"type": "string"}),
    "version": ("The model's version, as GET /models lists it.", {"type": "string"}),
    "top_k": ("Give only this many classes. By default, all.", {"type": "integer", "minimum": 1}),
    "label": (
        "One of the model's classes. By default the winner, or for templates all.",
        {"type": "string"},
    ),
    "format": (
        "png gives a heat map. By default, json.",
        {"type": "string", "enum": ["json", "png"]},
    ),
}


def document(example: Model | None) -> Json:
    """`example` fills in the examples. With an API key there is none, since this page is open."""
    _, schemas = msgspec.json.schema_components(_TYPES, ref_template=_REFERENCE)
    # msgspec cannot describe a union of two untagged structs, so it is told of them one by one.
    outcome = {"oneOf": [_reference(Prediction), _reference(Failure)]}
    kinds = {name: {"type": "string"} for name in Batch.__struct_fields__}
    schemas["Batch"] = _object(**kinds | {"predictions": {"type": "array", "items": outcome}})
    schemas = _for_readers(schemas)
    schemas["Served"]["properties"]["default"] = {"type": ["string", "null"]}
    paths = _image_paths() | _model_paths() | _protocol_paths()
    examples = (
        {"name": example.name, "version": example.version} if example else {"name": "pets-softmax"}
    )
    for operation in (operation for path in paths.values() for operation in path.values()):
        for parameter in operation["parameters"]:
            if parameter["name"] in examples:
                parameter["example"] = examples[parameter["name"]]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "wxb",
            "version": version("wxb"),
            "description": "A linear image classifier: W·x + b.",
        },
        "servers": [{"url": "."}],  # Relative, so that it holds under a proxy's path prefix.
        "paths": paths,
        "security": [{}, {"apiKey": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _image_paths() -> Json:
    one = _json(Images, {"image": _ship()}) | {
        "multipart/form-data": {"schema": _object(image=_FILE)},
        "application/octet-stream": {"schema": _FILE},
    }
    many = _json(Images, {"images": [_ship()]}) | {
        "multipart/form-data": {"schema": _object(images={"type": "array", "items": _FILE})}
    }
    actions: list[tuple[Any, ...]] = [
        ("predict", "Classify one image", _json(Prediction), one, ["top_k"]),
        ("predict/batch", "Classify many images", _json(Batch), many, ["top_k"]),
        (
            "explain",
            "What each pixel added to a score",
            _json(Explanation) | _PNG,
            one,
            ["label", "format"],
        ),
    ]
    paths: Json = {}
    for action, *details in actions:
        paths |= _route("Images", f"/models/{{name}}/{action}", *details)
        paths |= _route("Default model", f"/{action}", *details)
    return paths | _route("Images", "/models/{name}/preview", "What the model sees", _PNG, one)


def _model_paths() -> Json:
    text = {"text/plain": {"schema": {"type": "string"}}}
    return (
        _route("Models", "/models", "What is served", _json(Served))
        | _route("Models", "/models/{name}", "One model", _json(ModelInfo))
        | _route(
            "Models",
            "/models/{name}/templates.png",
            "Its weights as pictures",
            _PNG,
            None,
            ["label"],
        )
        | _probes("Operations", "/healthz", "/readyz")
        | _route("Operations", "/metrics", "Prometheus metrics", text)
    )


def _protocol_paths() -> Json:
    tag = "Open Inference Protocol"
    image = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [_ship()]}
    request = _json(tensors.Request, {"inputs": [image]})
    answer = _json(tensors.Response) | {"application/octet-stream": {"schema": _FILE}}
    paths = _route(tag, "/v2", "The server", _json(tensors.ServerMetadata))
    paths |= _probes(tag, "/v2/health/live", "/v2/health/ready")
    for model in "/v2/models/{name}", "/v2/models/{name}/versions/{version}":
        paths |= _route(tag, model, "A model's tensors", _json(tensors.ModelMetadata))
        paths |= _route(tag, f"{model}/ready", "The model is loaded", _json(tensors.ModelReady))
        paths |= _route(tag, f"{model}/infer", "Score tensors", answer, request)
    return paths


def _probes(tag: str, live: str, ready: str) -> Json:
    paths = _route(tag, live, "The process is alive", _json(Live))
    paths |= _route(tag, ready, "A model is loaded", _json(Ready))
    for path in paths.values():
        path["get"]["security"] = []
        path["get"]["responses"] = {
            s: path["get"]["responses"][s] for s in ("200", "503", "default")
        }
    return paths


def _route(
    tag: str,
    path: str,
    summary: str,
    answer: Json,
    body: Json | None = None,
    query: list[str] | None = None,
) -> Json:
    places = {name: "path" for name in _PARAMETERS if f"{{{name}}}" in path}
    parameters = [
        {"name": name, "in": place, "required": place == "path"}
        | dict(zip(("description", "schema"), _PARAMETERS[name], strict=True))
        for name, place in (places | dict.fromkeys(query or [], "query")).items()
    ]
    responses = {"200": {"description": "OK", "content": answer}}
    for status, cause in _ERRORS.items():
        if body or status not in ("413", "415"):
            responses[status] = {"description": cause, "content": _json(Failure)}
    operation = {
        "tags": [tag],
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    }
    if body:
        return {path: {"post": {**operation, "requestBody": {"required": True, "content": body}}}}
    return {path: {"get": operation}}


def _for_readers(schema: Any) -> Any:
    """Two things that msgspec says and that mislead.

    An optional key is left out, and never null. Our tuples are lists of one type, and many tools
    misread `prefixItems`.
    """
    if isinstance(schema, list):
        return [_for_readers(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: _for_readers(value) for key, value in schema.items() if value is not None}
    if items := plain.pop("prefixItems", None):
        plain["items"] = items[0]
    if {"type": "null"} in plain.get("anyOf", []):
        plain["anyOf"].remove({"type": "null"})
        if len(plain["anyOf"]) == 1:
            plain |= plain.pop("anyOf")[0]
    return plain


def _json(kind: type, example: Json | None = None) -> Json:
    examples = {"examples": {"A ship": {"value": example}}} if example else {}
    return {"application/json": {"schema": _reference(kind), **examples}}


def _reference(kind: type) -> Json:
    return {"$ref": _REFERENCE.format(name=kind.__name__)}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _ship() -> str:
    return base64.b64encode(
        (Path(__file__).parent / "static/examples/ship.png").read_bytes()
    ).decode()
