"""A fixed encoding of small patches, after Coates, Lee and Ng (2011).

Every patch is scaled to a standard strength and compared with each filter. The positive and the
negative responses are averaged over a grid of overlapping regions, and x is their square roots.
docs/model-file.md has the formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Shape
from wxb.features.base import Arrays, Features, Gallery, Trace, numbers

if TYPE_CHECKING:
    from wxb.graphs import Graph

_DARKNESS = 1000  # Keeps a nearly black patch's noise from being scaled up.
_FLOOR = 1e-3  # Keeps the square root from magnifying rounding errors near zero.
_RESPONSES_AT_A_TIME = 200_000


def patches_of(pixels: Bytes, side: int) -> Floats:
    """N×H×W×C pixels to N×positions×(side·side·C) normalised patches."""
    count, height, width, channels = pixels.shape
    stride = _stride(height, width)
    windows = sliding_window_view(pixels.astype(np.float32), (side, side, channels), (1, 2, 3))
    patches: Floats = (
        windows[:, ::stride, ::stride].copy().reshape(count, -1, side * side * channels)
    )
    patches *= (np.vecdot(patches, patches)[..., None] / patches.shape[2] + _DARKNESS) ** -0.5
    return patches


def _stride(height: int, width: int) -> int:
    return min(3, max(1, min(height, width) // 32))


@dataclass(frozen=True, eq=False)
class Patches(Features):
    mean_image: Floats
    """Only its shape is used."""
    filters: Floats
    """F×side×side×C, with the whitening folded in."""
    filter_bias: Floats
    feature_mean: Floats
    """G×G×2F: for each region, the positive responses and then the negative ones."""

    @classmethod
    def from_arrays(cls, shape: Shape, arrays: Arrays) -> Self:
        height, width, channels = shape
        mean_image = numbers(arrays, "mean_image", shape)
        filters = numbers(arrays, "filters", (None, None, None, channels))
        count, side = filters.shape[:2]
        feature_mean = numbers(arrays, "feature_mean", (None, None, 2 * count))
        grid = len(feature_mean)
        fits = grid <= (min(height, width) - side) // _stride(height, width) + 1
        if side != filters.shape[2] or grid != feature_mean.shape[1] or not fits:
            raise ValueError("its filters and regions are not square, or do not fit its image")
        return cls(mean_image, filters, numbers(arrays, "filter_bias", (count,)), feature_mean)

    @property
    def mean(self) -> Floats:
        return self.feature_mean.ravel()

    @cached_property
    def operations(self) -> int:
        return int(self._pooling.shape[1] * self.filters.size)

    def encode(self, pixels: Bytes) -> Floats:
        count, (regions, positions) = len(self.filters), self._pooling.shape
        x = np.empty((len(pixels), regions, 2 * count), np.float32)
        step = max(1, _RESPONSES_AT_A_TIME // (positions * count))
        for start in range(0, len(pixels), step):
            patches = patches_of(pixels[start : start + step], self.filters.shape[1])
            # Two passes over the responses z are saved: max(0, z + b) = max(−b, z) + b, and
            # max(0, −z − b) = max(−b, z) − z, where the pooled z needs only the pooled patches.
            responses = patches @ self._matrix
            pooled = self._pooling @ np.maximum(responses, -self.filter_bias, out=responses)
            x[start : start + step, :, :count] = pooled + self.filter_bias
            x[start : start + step, :, count:] = pooled - self._pooling @ patches @ self._matrix
        np.sqrt(np.maximum(x, 0) + _FLOOR, out=x)
        return x.reshape(len(pixels), self.size) - self.feature_mean.ravel()

    def trace(self, pixels: Bytes) -> Trace:
        [x] = self.encode(pixels[None])
        down, across = map(self._coverage, pixels.shape[:2])

        def spread(row: Floats) -> NDArray[np.float64]:
            by_region = (row * x).reshape(self.feature_mean.shape).sum(axis=2, dtype=np.float64)
            return np.asarray(down.T @ by_region @ across)

        return Trace(x, spread)

    def gallery(self, weights: Floats, labels: Sequence[str]) -> Gallery:
        return Gallery(f"The {len(self.filters):,} patch filters", self.filters, None)

    def portrait(self, weights: Floats) -> Floats:
        """The nine patterns that speak most for the class, wherever in the image they are."""
        votes = weights.reshape(self.feature_mean.shape).sum(axis=(0, 1))
        patterns = np.concatenate([self.filters, -self.filters])[np.resize(np.argsort(-votes), 9)]
        framed = np.pad(patterns, ((0, 0), (0, 1), (0, 1), (0, 0)))
        return np.vstack([np.hstack(list(row)) for row in np.split(framed, 3)])[:-1, :-1]

    def write(self, graph: "Graph", pixels: str) -> str:
        image = graph("Transpose", graph.floats(pixels), perm=[0, 3, 1, 2])
        kernels, strides = (
            self.filters.transpose(0, 3, 1, 2),
            [_stride(*self.mean_image.shape[:2])] * 2,
        )
        averaging = np.full_like(kernels[:1], 1 / kernels[0].size)
        power = graph(
            "Conv", graph("Mul", image, image), averaging, [float(_DARKNESS)], strides=strides
        )
        z = graph("Div", graph("Conv", image, kernels, strides=strides), graph("Sqrt", power))
        z = graph("Add", graph("Reshape", z, [0, 0, -1]), self.filter_bias[:, None])
        both = graph("Relu", graph("Concat", z, graph("Neg", z), axis=1))
        pooled = graph("Transpose", graph("MatMul", both, self._pooling.T), perm=[0, 2, 1])
        x = graph("Flatten", graph("Sqrt", graph("Add", pooled, _FLOOR)))
        return graph("Sub", x, self.feature_mean.ravel())

    @cached_property
    def _matrix(self) -> Floats:
        return np.ascontiguousarray(self.filters.reshape(len(self.filters), -1).T)

    @cached_property
    def _pooling(self) -> Floats:
        """regions×positions; each row sums to 1."""
        height, width, _ = self.mean_image.shape
        return np.kron(self._tents(height), self._tents(width)).astype(np.float32)

    def _starts(self, length: int) -> NDArray[np.intp]:
        stride = _stride(*self.mean_image.shape[:2])
        return np.arange(0, length - self.filters.shape[1] + 1, stride)

    def _tents(self, length: int) -> NDArray[np.float64]:
        """Along one axis, each region's weight falls from its centre to its neighbours' centres."""
        grid, positions = len(self.feature_mean), len(self._starts(length))
        places = (np.arange(positions) + 0.5) * grid / positions - 0.5
        tents = np.maximum(0, 1 - abs(places - np.arange(grid)[:, None]))
        return np.asarray(tents / tents.sum(axis=1, keepdims=True))

    def _coverage(self, length: int) -> NDArray[np.float64]:
        """Along one axis, each pixel's part in each region; each row sums to 1."""
        side, offsets = self.filters.shape[1], np.arange(length) - self._starts(length)[:, None]
        return np.asarray(self._tents(length) @ ((offsets >= 0) & (offsets < side)) / side)
