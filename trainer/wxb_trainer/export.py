"""Any model as one ONNX graph, from pixels to scores."""

import msgspec
import numpy as np

from wxb.graphs import Graph
from wxb.model import Model


def to_onnx(model: Model) -> bytes:
    graph = Graph()
    x = model.features.write(graph, graph.input("pixels", np.uint8, ["N", *model.shape]))
    scores = graph("Gemm", x, model.W, model.b, transB=1)
    shape: list[int | str] = ["N", len(model.labels)]
    graph.output("scores", scores, shape)
    if model.has_probabilities:
        graph.output("probabilities", graph("Softmax", scores), shape)
    described = {"labels": model.labels, "preprocessing": model.rule}
    metadata = {key: msgspec.json.encode(value).decode() for key, value in described.items()}
    return graph.model(metadata | {"loss": model.header.loss, "version": model.version})
