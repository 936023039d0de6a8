"""Any model as one ONNX graph, from pixels to scores."""

import msgspec
import numpy as np

from wxb import verdicts
from wxb.graphs import Graph
from wxb.model import Model


def to_onnx(model: Model) -> bytes:
    graph = Graph()
    pixels = graph.input("pixels", np.uint8, ["N", *model.shape])
    x = model.features.write(graph, pixels)
    scores = graph("Gemm", x, model.W, model.b, transB=1)
    graph.output("scores", scores, ["N", len(model.labels)])
    if probabilities := graph("Softmax", scores) if model.has_probabilities else None:
        graph.output("probabilities", probabilities, ["N", len(model.labels)])
    if model.header.decision and model.subspace:
        verdict = model.header.decision.write(
            graph,
            verdicts.write_confidence(graph, scores, probabilities),
            model.subspace.write(graph, graph("Add", x, model.features.mean)),
            verdicts.write_smoothness(graph, pixels, model.shape),
        )
        graph.output("verdict", verdict, ["N"], np.int64)
    described = {"labels": model.labels, "preprocessing": model.rule, "verdicts": verdicts.VERDICTS}
    metadata = {key: msgspec.json.encode(value).decode() for key, value in described.items()}
    return graph.model(metadata | {"loss": model.header.loss, "version": model.version})
