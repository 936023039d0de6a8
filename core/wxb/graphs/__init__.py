"""ONNX graphs. This imports the onnx package, which pixel and patch models must do without."""

from wxb.graphs.reading import Tensor, multiplications, opset_of, parse, signature
from wxb.graphs.writing import OPSET, Graph

__all__ = ["OPSET", "Graph", "Tensor", "multiplications", "opset_of", "parse", "signature"]
