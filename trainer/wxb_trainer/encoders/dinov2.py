"""DINOv2-S (Oquab et al., 2023), a vision transformer of 12 blocks, as an ONNX graph.

The features are the last block's class token, its mean patch token, and the sixth block's mean
patch token, which still knows textures that the later blocks have given up.
"""

import numpy as np

from wxb.arrays import Floats
from wxb.errors import WxbError
from wxb.graphs import Graph
from wxb_trainer.encoders.weights import IMAGENET_MEAN, IMAGENET_SPREAD, Pinned, Weights

WEIGHTS = Pinned(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
SIDE = 168
EMPHASIS = np.repeat([1, 0.5, 0.5], 384)

_PATCH, _WIDTH, _HEADS, _BLOCKS, _MIDDLE_BLOCK = 14, 384, 6, 12, 6
_LEVELS = 63  # 7 bits. With 8, the sums of products can saturate on CPUs that have only AVX2.


def build(weights: Weights, side: int, channels: int, quantised: bool = True) -> bytes:
    if side % _PATCH:
        nearest = _PATCH * max(1, round(side / _PATCH))
        raise WxbError(f"dinov2 needs a --size that is a multiple of {_PATCH}. Try {nearest}.")
    graph, grid = Graph(), side // _PATCH
    layers = _Layers(graph, weights, quantised)
    tokens = layers.embedding(graph.input("pixels", np.uint8, [1, side, side, channels]), grid)
    for block in range(_BLOCKS):
        tokens = layers.block(tokens, f"encoder.layer.{block}")
        if block + 1 == _MIDDLE_BLOCK:
            middle = layers.norm(tokens, "layernorm")
    last = layers.norm(tokens, "layernorm")

    end = 1 + grid**2
    patches = graph("Slice", graph("Concat", last, middle, axis=1), [1], [end])
    class_token, mean_patch = graph("Slice", last, [0], [1]), graph("ReduceMean", patches, [0])
    graph.output("features", graph("Concat", class_token, mean_patch, axis=1), [1, 3 * _WIDTH])
    shape = [1, grid, grid, 2 * _WIDTH]
    graph.output("maps", graph("Reshape", patches, shape), shape)
    shape = [1, grid, grid, _WIDTH]
    graph.output("guides", graph("Reshape", graph("Slice", last, [1], [end]), shape), shape)
    return graph.model()


class _Layers:
    """Tokens are T×384: the class token, and then the patches row by row."""

    def __init__(self, graph: Graph, weights: Weights, quantised: bool) -> None:
        self._graph, self._weights, self._quantised = graph, weights, quantised

    def embedding(self, pixels: str, grid: int) -> str:
        graph, weights = self._graph, self._weights
        image = graph("Div", graph("Sub", graph.floats(pixels), IMAGENET_MEAN), IMAGENET_SPREAD)
        strips = graph("Reshape", image, [grid, _PATCH, grid, _PATCH * 3])
        patches = graph("Reshape", graph("Transpose", strips, perm=[0, 2, 1, 3]), [grid**2, -1])
        kernel, bias = self._pair("embeddings.patch_embeddings.projection")
        tokens = graph("MatMul", patches, kernel.transpose(2, 3, 1, 0).reshape(-1, _WIDTH))
        [positions] = weights["embeddings.position_embeddings"]
        tokens = graph("Add", tokens, bias + _resampled(positions[1:], grid))
        return graph("Concat", weights["embeddings.cls_token"][0] + positions[:1], tokens, axis=0)

    def block(self, tokens: str, name: str) -> str:
        graph = self._graph
        mixed = self._attention(self.norm(tokens, f"{name}.norm1"), name)
        tokens = self._residual(
            tokens, mixed, f"{name}.attention.output.dense", f"{name}.layer_scale1"
        )
        hidden = self._linear(self.norm(tokens, f"{name}.norm2"), *self._pair(f"{name}.mlp.fc1"))
        return self._residual(
            tokens, graph("Gelu", hidden), f"{name}.mlp.fc2", f"{name}.layer_scale2"
        )

    def norm(self, tokens: str, name: str) -> str:
        return self._graph("LayerNormalization", tokens, *self._pair(name), epsilon=1e-6)

    def _attention(self, tokens: str, name: str) -> str:
        graph, size = self._graph, _WIDTH // _HEADS
        pairs = [self._pair(f"{name}.attention.attention.{p}") for p in ("query", "key", "value")]
        weight, bias = map(np.concatenate, zip(*pairs, strict=True))  # One product for all three.
        weight[:_WIDTH] *= size**-0.5
        bias[:_WIDTH] *= size**-0.5
        heads = graph("Reshape", self._linear(tokens, weight, bias), [-1, 3 * _HEADS, size])
        heads = graph("Transpose", heads, perm=[1, 0, 2])
        query, key, value = graph.several(3, "Split", heads, num_outputs=3)
        attention = graph(
            "Softmax", graph("MatMul", query, graph("Transpose", key, perm=[0, 2, 1]))
        )
        mixed = graph("Transpose", graph("MatMul", attention, value), perm=[1, 0, 2])
        return graph("Reshape", mixed, [-1, _WIDTH])

    def _residual(self, tokens: str, x: str, layer: str, layer_scale: str) -> str:
        (weight, bias), scale = self._pair(layer), self._weights[f"{layer_scale}.lambda1"]
        return self._graph("Add", tokens, self._linear(x, weight * scale[:, None], bias * scale))

    def _linear(self, x: str, weight: Floats, bias: Floats) -> str:
        """x·weightᵀ + bias. Quantised, it has a scale for each output, and x one for each run."""
        graph = self._graph
        if not self._quantised:
            return graph("Add", graph("MatMul", x, weight.T), bias)
        steps = np.abs(weight).max(axis=1) / _LEVELS + 1e-20
        levels, step, zero = graph.several(3, "DynamicQuantizeLinear", x)
        sums = graph("MatMulInteger", levels, np.rint(weight.T / steps).astype(np.int8), zero)
        return graph("Add", graph("Mul", graph.floats(sums), graph("Mul", step, steps)), bias)

    def _pair(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _resampled(positions: Floats, grid: int) -> Floats:
    """The position embeddings for grid×grid patches, by PyTorch's bicubic filter (a = −0.75)."""
    stored = round(len(positions) ** 0.5)
    centres = (np.arange(grid)[:, None] + 0.5) * stored / grid - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t = abs(centres - taps)
    strengths = np.where(t <= 1, (1.25 * t - 2.25) * t**2 + 1, -0.75 * (t - 1) * (t - 2) ** 2)
    taps = np.clip(taps, 0, stored - 1)
    rows = np.einsum("at,atjd->ajd", strengths, positions.reshape(stored, stored, -1)[taps])
    resampled: Floats = np.einsum("bt,abtd->abd", strengths, rows[:, taps]).astype(np.float32)
    return resampled.reshape(grid**2, -1)
