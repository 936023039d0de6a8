"""x is what a frozen, pretrained network makes of the image, less its mean in training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Shape
from wxb.features.base import Arrays, Features, Gallery, Trace, numbers
from wxb.network import Network

if TYPE_CHECKING:
    from wxb.graphs import Graph


@dataclass(frozen=True, eq=False)
class Encoder(Features):
    network: Network
    feature_mean: Floats

    @classmethod
    def from_arrays(cls, shape: Shape, arrays: Arrays) -> Self:
        if arrays["encoder"].dtype != np.uint8:
            raise ValueError("'encoder' must be bytes")
        network = Network.of(arrays["encoder"].tobytes())
        feature_mean = numbers(arrays, "feature_mean", (None,))
        _check_signature(network, shape, len(feature_mean))
        return cls(network, feature_mean)

    def arrays(self) -> Arrays:
        graph = np.frombuffer(self.network.graph, np.uint8)
        return {"encoder": graph, "feature_mean": self.feature_mean}

    @property
    def mean(self) -> Floats:
        return self.feature_mean

    @property
    def operations(self) -> int:
        return self.network.operations

    def encode(self, pixels: Bytes) -> Floats:
        x = np.empty((len(pixels), self.size), np.float32)
        for index, image in enumerate(pixels):
            [x[index]] = self.network.run(image, ["features"])
        return x - self.feature_mean

    def trace(self, pixels: Bytes) -> Trace:
        """The last features are means over a grid, so each cell's part in them is known exactly.

        A class token has no place. Its part goes to the cells whose own tokens, the `guides`, lean
        its way more than the average cell's. With no grid at all, the score is spread evenly.
        """
        names = [name for name in ("features", "maps", "guides") if name in self.network.outputs]
        given = dict(zip(names, self.network.run(pixels, names), strict=True))
        x = given["features"] - self.feature_mean
        maps = given.get("maps", np.zeros((1, 1, 0), np.float32))
        first = self.size - maps.shape[2]
        guides = given.get("guides", np.zeros((*maps.shape[:2], first), np.float32))
        down, across = map(_enlarging, maps.shape[:2], pixels.shape[:2])

        def spread(row: Floats) -> NDArray[np.float64]:
            cells = (maps - self.feature_mean[first:].astype(float)) @ row[first:]
            cells /= cells.size
            rest, lean = float(row @ x) - cells.sum(), guides @ row[:first].astype(float)
            shares = np.maximum(np.sign(rest) * (lean - lean.mean()), 1e-12)
            cells += rest * shares / shares.sum()
            return np.asarray(down.T @ cells @ across)

        return Trace(x, spread)

    def gallery(self, weights: Floats, labels: Sequence[str]) -> Gallery:
        title = f"Each class's weights for the encoder's {self.size:,} features"
        return Gallery(title, np.array([self.portrait(row) for row in weights]), labels)

    def portrait(self, weights: Floats) -> Floats:
        """The weights themselves, row by row in a square: these features have no look."""
        side = math.isqrt(self.size - 1) + 1
        return np.pad(weights, (0, side**2 - self.size)).reshape(side, side, 1)

    def write(self, graph: "Graph", pixels: str) -> str:
        features = graph.each_image(self.network.graph, pixels, "features")
        return graph("Sub", features, self.feature_mean)


def _check_signature(network: Network, shape: Shape, size: int) -> None:
    if network.inputs != {"pixels": ("uint8", (1, *shape))}:
        raise ValueError(f"its encoder does not take just 'pixels', as uint8 {(1, *shape)}")
    outputs = network.outputs
    if outputs.get("features") != ("float32", (1, size)):
        raise ValueError(f"its encoder does not give 'features' that fit W, as float32 {(1, size)}")
    kind, grid = outputs.get("maps", ("float32", (1, 1, 1, 1)))
    fits = kind == "float32" and len(grid) == 4 and min(grid) == grid[0] == 1 and grid[3] <= size
    if not fits or outputs.get("guides") not in (None, ("float32", (*grid[:3], size - grid[3]))):
        raise ValueError("its encoder's 'maps' or 'guides' do not fit its features")


def _enlarging(cells: int, length: int) -> NDArray[np.float64]:
    """Along one axis, each cell's share goes to the pixels round its centre. Each row sums to 1."""
    places = np.clip((np.arange(length) + 0.5) * cells / length - 0.5, 0, cells - 1)
    tents = np.maximum(1e-12, 1 - abs(places - np.arange(cells)[:, None]))
    return np.asarray(tents / tents.sum(axis=1, keepdims=True))
