"""The user's own encoder, wrapped so that it takes and gives what a model file's encoder must."""

from pathlib import Path

import numpy as np
import onnx.inliner
import onnx.version_converter

from wxb import graphs, runtime
from wxb.arrays import Shape
from wxb.graphs import Graph, Tensor
from wxb.modelfile import MAX_BYTES

_USUAL_SIDE = 224
_OLDEST_OPSET = 18  # From here on, the operators that we put round it have their present form.


def adapt(file: Path, size: int | None, channels: int) -> bytes:
    """Raises ValueError with the cause if the file will not do."""
    if not file.is_file():
        raise ValueError("there is no such file")
    if file.stat().st_size > 0.9 * MAX_BYTES:
        raise ValueError(f"it is too large for a model file, which may have {MAX_BYTES:,} bytes")
    model = _upgraded(onnx.inliner.inline_local_functions(graphs.parse(file.read_bytes())))
    inputs, outputs = graphs.signature(model)
    if len(inputs) != 1 or not outputs:
        raise ValueError(f"it takes {list(inputs)} and gives {list(outputs)}, not one of each")
    [wanted] = inputs.values()
    height, width, own_channels = _input_shape(wanted, size)
    shape = height, width, min(channels, own_channels)

    graph = Graph()
    image = graph("Expand", graph.input("pixels", np.uint8, [1, *shape]), [1, 1, 1, own_channels])
    if wanted.dtype == "float32":
        image = graph("Transpose", graph("Div", graph.floats(image), 255.0), perm=[0, 3, 1, 2])
    result = graph.floats(graph.embed(model, image)[next(iter(outputs))])
    match _result_shape(graph, result, shape):
        case (1, size) | (1, size, 1, 1):
            graph.output("features", graph("Flatten", result), [1, size])
        case (1, size, down, across):
            graph.output("features", graph("ReduceMean", result, [2, 3], keepdims=0), [1, size])
            maps = graph("Transpose", result, perm=[0, 2, 3, 1])
            graph.output("maps", maps, [1, down, across, size])
        case other:
            raise ValueError(f"its first output has the shape {other}, not N×D or N×D×h×w")
    return graph.model()


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if graphs.opset_of(model) >= _OLDEST_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise ValueError(f"it cannot be brought to opset {_OLDEST_OPSET} ({error})") from error


def _input_shape(wanted: Tensor, size: int | None) -> Shape:
    match wanted:
        case ("float32", (0 | 1, 1 | 3 as channels, height, width)) | (
            "uint8",
            (0 | 1, height, width, 1 | 3 as channels),
        ):
            if size and {height, width} - {0, size}:
                raise ValueError(f"it takes only {width}×{height} images, so leave out --size")
            return height or size or _USUAL_SIDE, width or size or _USUAL_SIDE, channels
    given = "×".join(str(length or "any") for length in wanted.shape)
    raise ValueError(
        f"it takes {wanted.dtype} {given}, not float32 N×C×H×W or uint8 N×H×W×C, where C is 1 or "
        "3, and N is 1 or open"
    )


def _result_shape(graph: Graph, result: str, shape: Shape) -> tuple[int, ...]:
    """Found by a trial run, since exporters often leave it open."""
    graph.proto.output.add(name=result)
    try:
        [values] = runtime.session(graph.model()).run(
            None, {"pixels": np.zeros((1, *shape), np.uint8)}
        )
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise ValueError(f"it cannot be run ({str(error).strip()[:300]})") from error
    graph.proto.output.pop()
    return tuple(values.shape)
