"""The Open Inference Protocol's messages: tensors as JSON, or as raw bytes after the JSON."""

import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from wxb.arrays import Bytes, Floats, Shape
from wxb.errors import ImageError, WxbError
from wxb.limits import Limits
from wxb_service.intake.uploads import check_count, from_base64

HEADER = "Inference-Header-Content-Length"

_DATA = {"type": "array", "description": "Bytes in row-major order, or files in base64."}

Count = Annotated[int, Meta(ge=0)]


class TensorParameters(Struct, omit_defaults=True):
    binary_data_size: Count | None = None
    binary_data: bool | None = None
    classification: Count = 0


class Input(Struct):
    name: str
    datatype: str
    shape: Annotated[list[Count], Meta(min_length=1, max_length=8)]
    parameters: TensorParameters | None = None
    data: Annotated[msgspec.Raw, Meta(extra_json_schema=_DATA)] = field(default_factory=msgspec.Raw)
    """Left unparsed until the shape has been checked."""


class Output(Struct):
    name: str
    parameters: TensorParameters | None = None


class RequestParameters(Struct):
    binary_data_output: bool = False


class Request(Struct):
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=1)]
    id: str | None = None
    outputs: Annotated[list[Output], Meta(max_length=16)] | None = None
    parameters: RequestParameters | None = None


class TensorInfo(Struct):
    name: str
    datatype: str
    shape: list[int]


class Result(TensorInfo, omit_defaults=True):
    """It has `data`, or else its bytes follow the answer's JSON."""

    data: list[float | str] | None = None
    parameters: TensorParameters | None = None


class Response(Struct, kw_only=True, omit_defaults=True):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Result]


class ModelMetadata(Struct):
    name: str
    platform: str
    versions: list[str]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class ModelReady(Struct):
    name: str
    ready: bool


class ServerMetadata(Struct):
    name: str
    version: str
    extensions: list[str]


def parse(body: bytes, json_length: str | None) -> tuple[Request, memoryview]:
    """The request's JSON, and the raw bytes that follow it."""
    length = len(body)
    if json_length is not None:
        if not (json_length.isdecimal() and len(json_length) < 12 and int(json_length) <= length):
            raise invalid(f"{HEADER} is {json_length[:20]!r}, but the body has {length} bytes.")
        length = int(json_length)
    view = memoryview(body)
    return _json(view[:length], Request), view[length:]


def pixels(tensor: Input, raw: memoryview, shape: Shape, limits: Limits) -> Bytes:
    if tensor.datatype != "UINT8" or tuple(tensor.shape[1:]) != shape:
        got = f"{tensor.datatype[:20]} {tensor.shape}"
        raise invalid(f"'pixels' is {got}, but this model takes UINT8 {[-1, *shape]}.")
    check_count(tensor.shape[0], limits)
    size = math.prod(tensor.shape)
    values = raw if _is_binary(tensor, raw) else _json_bytes(bytes(tensor.data), tensor.shape)
    if len(values) != size:
        raise invalid(f"'pixels' has {len(values):,} values, but its shape needs {size:,}.")
    return np.frombuffer(values, np.uint8).reshape(tensor.shape)


def files(tensor: Input, raw: memoryview, limits: Limits) -> list[bytes | ImageError]:
    count = tensor.shape[0]
    if tensor.datatype != "BYTES" or len(tensor.shape) != 1:
        raise invalid(f"'image' is {tensor.datatype[:20]} {tensor.shape}, but must be BYTES [-1].")
    check_count(count, limits)
    mismatch = invalid(f"'image' does not hold exactly the {count} elements that its shape says.")
    if not _is_binary(tensor, raw):
        text = bytes(tensor.data)
        if text.count(b",") > 2 * count or len(texts := _json(text, list[str])) != count:
            raise mismatch
        return [from_base64(text) for text in texts]
    elements: list[bytes | ImageError] = []
    end = 0
    for _ in range(count):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        elements.append(bytes(raw[start:end]))
    if end != len(raw):
        raise mismatch
    return elements


def output(
    name: str, values: Floats | list[str], shape: list[int], binary: bool
) -> tuple[Result, bytes]:
    """An output's JSON, and the raw bytes that go after the answer's JSON."""
    datatype = "BYTES" if isinstance(values, list) else "FP32"
    if not binary:
        data: Any = values if isinstance(values, list) else values.ravel().tolist()
        return Result(name, datatype, shape, data), b""
    if isinstance(values, list):
        raw = b"".join([struct.pack("<I", len(text)) + text for text in map(str.encode, values)])
    else:
        raw = values.astype("<f4", copy=False).tobytes()
    return Result(name, datatype, shape, None, TensorParameters(len(raw))), raw


def invalid(message: str) -> WxbError:
    return WxbError(message, "invalid_tensor")


def _is_binary(tensor: Input, raw: memoryview) -> bool:
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    if (size or 0) != len(raw):
        raise invalid(f"binary_data_size is {size}, but {len(raw)} bytes follow the JSON.")
    if size is None and not tensor.data:
        raise invalid(f"{tensor.name!r} has neither 'data' nor 'binary_data_size'.")
    return size is not None


def _json_bytes(text: bytes, shape: list[int]) -> bytes:
    """Numbers from 0 to 255, flat or nested."""
    size, lists = math.prod(shape), text.count(b"[")
    if text.count(b",") > size or lists > len(shape) * size + 1:  # Before it becomes objects.
        raise invalid(f"'pixels' has more values than the {size:,} that its shape needs.")
    if lists > 1 and text.translate(None, b"0123456789[], \t\r\n"):
        raise invalid("'pixels' must hold only whole numbers from 0 to 255.")
    values = _json(text, list[int] if lists == 1 else list[Any])
    try:
        if lists == 1:
            return bytes(values)
        nested = np.array(values)
        if nested.shape not in (tuple(shape), (shape[0], size // max(1, shape[0]))):
            raise ValueError(f"it is nested as {list(nested.shape)}")
        return bytes(nested.ravel().tolist())
    except (TypeError, ValueError) as error:
        raise invalid(f"'pixels' must be {shape} whole numbers from 0 to 255: {error}.") from error


def _json(text: memoryview | bytes | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise WxbError(f"The inference request is not valid: {error}.", "invalid_json") from error
