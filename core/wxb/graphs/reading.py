"""Reading an ONNX graph that anyone may have written, without running it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx

from wxb.errors import check_resources

_STANDARD = "", "ai.onnx"


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    """0 stands for a length that is left open."""


def parse(data: bytes) -> onnx.ModelProto:
    """Raises ValueError unless the graph is valid, whole in itself, and of standard operators."""
    try:
        model = onnx.load_from_string(data)
    except Exception as error:  # protobuf's own.
        check_resources(error)
        raise ValueError("the encoder is not an ONNX file") from error
    own = {f"{function.domain}.{function.name}" for function in model.functions}
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise ValueError("the encoder refers to outside files for its weights")
        # Some of the runtime's own operators open files too.
        is_foreign = isinstance(part, onnx.NodeProto) and part.domain not in _STANDARD
        if is_foreign and (name := f"{part.domain}.{part.op_type}") not in own:
            raise ValueError(f"the encoder uses {name!r}, which is not a standard operator")
    try:
        onnx.checker.check_model(data)
        return onnx.shape_inference.infer_shapes(data, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise ValueError(f"the encoder is not a valid graph ({cause})") from error


def signature(model: onnx.ModelProto) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs and the outputs, by name."""
    constants = {each.name for each in model.graph.initializer}
    inputs = {each.name: _tensor(each) for each in model.graph.input if each.name not in constants}
    return inputs, {each.name: _tensor(each) for each in model.graph.output}


def opset_of(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if each.domain in _STANDARD), default=0)


def multiplications(model: onnx.ModelProto) -> int:
    """Roughly how many one run takes: those of the products with weights, of known shapes."""
    shapes = {each.name: _tensor(each).shape for each in model.graph.value_info}
    weights = {each.name: each.dims for each in model.graph.initializer}
    total = 0
    for node in model.graph.node:
        if node.op_type.startswith(("Conv", "MatMul")) and node.input[1] in weights:
            dimensions = weights[node.input[1]]
            terms = dimensions[1:] if node.op_type.startswith("Conv") else dimensions[:1]
            total += math.prod(terms) * math.prod(shapes.get(node.output[0], ()))
    return max(total, model.ByteSize())


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    return Tensor(str(dtype), tuple(max(0, each.dim_value) for each in tensor.shape.dim))


def _parts(message: Any) -> Iterator[Any]:
    """Every protobuf message inside this one: tensors also hide in attributes and subgraphs."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            for part in value if field.is_repeated else [value] * message.HasField(field.name):
                yield from _parts(part)
