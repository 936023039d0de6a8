"""Writing ONNX graphs, one operator to a line."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import compose, helper, numpy_helper

from wxb.graphs.reading import opset_of, signature

OPSET = 20
"""The first version of ONNX's standard operators that has Gelu."""

Dimensions = Sequence[int | str]
"""A name stands for any length."""


class Graph:
    """A value is known by its name. Any other operand becomes a constant; floats are float32."""

    def __init__(self, prefix: str = "") -> None:
        self.proto = onnx.GraphProto(name=prefix or "wxb")
        self.opset = OPSET
        self._prefix = prefix

    def input(self, name: str, dtype: DTypeLike, shape: Dimensions) -> str:
        self.proto.input.append(_described(name, dtype, shape))
        return name

    def output(self, name: str, value: str, shape: Dimensions, dtype: DTypeLike = "f4") -> None:
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(_described(name, dtype, shape))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """An operator with `count` results."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        results = [f"{self._prefix}{operator}{len(self.proto.node)}.{n}" for n in range(count)]
        self.proto.node.append(helper.make_node(operator, inputs, results, **attributes))
        return results

    def floats(self, value: str) -> str:
        return self("Cast", value, to=onnx.TensorProto.FLOAT)

    def embed(self, model: onnx.ModelProto, operand: str) -> dict[str, str]:
        """Apply another model, of one input, to `operand`. Returns its results by its own names."""
        prefix = f"{self._prefix}inner."
        inner = compose.add_prefix_graph(model.graph, prefix)
        [name] = signature(model)[0]
        self.opset = opset_of(model)
        self.proto.node.extend(
            [helper.make_node("Identity", [operand], [prefix + name]), *inner.node]
        )
        self.proto.initializer.extend(inner.initializer)
        self.proto.sparse_initializer.extend(inner.sparse_initializer)
        return {output.name: prefix + output.name for output in model.graph.output}

    def each_image(self, encoder: bytes, pixels: str, output: str) -> str:
        """One of an encoder's outputs for N images, which it gets one at a time."""
        model, body = onnx.load_from_string(encoder), Graph("each.")
        inputs, outputs = signature(model)
        image = body.input("each.image", np.uint8, inputs["pixels"].shape[1:])
        result = body.embed(model, body("Unsqueeze", image, [0]))[output]
        body.output("each.result", body("Squeeze", result, [0]), outputs[output].shape[1:])
        self.opset = body.opset
        return self("Scan", pixels, body=body.proto, num_scan_inputs=1)

    def model(self, metadata: Mapping[str, str] | None = None) -> bytes:
        opsets = [helper.make_opsetid("", self.opset)]
        # The oldest IR version that will do, so that older runtimes can read the file.
        version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(
            self.proto, opset_imports=opsets, ir_version=version, producer_name="wxb"
        )
        helper.set_model_props(model, dict(metadata or {}))
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"{self._prefix}constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name


def _described(name: str, dtype: DTypeLike, shape: Dimensions) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, list(shape))
