"""The plain case: x is the pixels less the mean image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from wxb.arrays import Bytes, Floats, Shape
from wxb.features.base import Arrays, Features, Gallery, Trace, numbers

if TYPE_CHECKING:
    from wxb.graphs import Graph


@dataclass(frozen=True, eq=False)
class Pixels(Features):
    mean_image: Floats

    @classmethod
    def from_arrays(cls, shape: Shape, arrays: Arrays) -> Self:
        return cls(numbers(arrays, "mean_image", shape))

    @property
    def mean(self) -> Floats:
        return self.mean_image.ravel()

    @property
    def operations(self) -> int:
        return self.size

    def encode(self, pixels: Bytes) -> Floats:
        x = pixels.astype(np.float32)
        x -= self.mean_image
        return x.reshape(len(pixels), self.size)

    def trace(self, pixels: Bytes) -> Trace:
        [x] = self.encode(pixels[None])
        return Trace(x, lambda row: (row * x).reshape(pixels.shape).sum(axis=2, dtype=np.float64))

    def gallery(self, weights: Floats, labels: Sequence[str]) -> Gallery:
        return Gallery("Class templates", np.array([self.portrait(row) for row in weights]), labels)

    def portrait(self, weights: Floats) -> Floats:
        """Lightly blurred: the noise from pixel to pixel would hide the shapes."""
        padded = np.pad(weights.reshape(self.mean_image.shape), ((1, 1), (1, 1), (0, 0)), "edge")
        across = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
        return np.asarray((across[:-2] + 2 * across[1:-1] + across[2:]) / 16)

    def write(self, graph: "Graph", pixels: str) -> str:
        return graph("Flatten", graph("Sub", graph.floats(pixels), self.mean_image))
