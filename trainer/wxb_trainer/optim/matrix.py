"""The N×D training matrix, kept as bytes, and the two products that every iteration needs."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Floats, Integers, Mask
from wxb.parallel import each, slices

MANY_CLASSES = 50
_TILE_COLUMNS = 3072
_TILE_VALUES = 800_000


class Rows(Protocol):
    """An N×D array, or something that reads rows as one does."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: slice | tuple[Integers, slice], /) -> NDArray[Any]: ...


class Matrix:
    """Row i is x = (stored[i] − mean)·scale, followed by a 1 for the bias.

    Bytes take a quarter of float32's memory and are no slower to multiply: a tile is converted
    while it is in the cache. `stored` may be on disk, and may hold floats.
    """

    def __init__(
        self, stored: Rows, scale: Floats | float = 1.0, trained: int | None = None
    ) -> None:
        """The mean is that of the first `trained` rows; by default, of all."""
        self.stored = stored
        self.count, self.width = stored.shape
        self.trained = trained = trained or self.count
        self._chunks = slices(self.count, min(4096, max(512, -(-self.count // 8))))
        total, varies, first = np.zeros(self.width), np.zeros(self.width, bool), stored[0:1]

        def survey(rows: slice) -> tuple[Floats, Mask]:
            block = stored[rows]
            return block.sum(axis=0, dtype=np.float32), (block != first).any(axis=0)

        for sums, differs in each(
            survey, slices(trained, max(8, min(512, 8_000_000 // self.width)))
        ):
            total += sums
            varies |= differs
        self.mean: Floats = (total / trained).astype(np.float32)
        # A constant column is all rounding error once centred, and a small λ would fit that.
        self.scale: Floats = (scale * varies).astype(np.float32)

    def rows(self, chosen: Integers, columns: slice = slice(None)) -> Floats:
        """The chosen x, without the 1."""
        rows: Floats = self.stored[chosen, columns].astype(np.float32)
        rows -= self.mean[columns]
        rows *= self.scale[columns]
        return rows

    def zero_scores(self, classes: int) -> Floats:
        """For a few classes they are column-major, so that sums over those run along columns."""
        return np.zeros((self.count, classes), np.float32, "F" if classes < MANY_CLASSES else "C")

    def scores(self, weights: Floats) -> Floats:
        """X·[W b]ᵀ."""
        scaled = weights[:, :-1] * self.scale
        scores = self.zero_scores(len(weights))
        bias = weights[:, -1] - scaled @ self.mean
        transposed = np.ascontiguousarray(scaled.T)

        def fill(chunk: slice) -> None:
            scores[chunk] = bias
            for rows, columns, tile in self._tiles(chunk, len(weights)):
                scores[rows] += tile @ transposed[columns]

        list(each(fill, self._chunks))
        return scores

    def gradient(self, slopes: Floats) -> Floats:
        """slopesᵀ·X: a gradient with respect to the scores becomes one with respect to [W b]."""
        shape = slopes.shape[1], self.width

        def part(chunk: slice) -> Floats:
            total = np.zeros(shape, np.float32)
            for rows, columns, tile in self._tiles(chunk, shape[0]):
                # Leaving out the rows without a slope, such as held-out ones, costs a copy.
                sloped = slopes[rows].any(axis=1) if shape[0] >= MANY_CLASSES else slice(None)
                total[:, columns] += slopes[rows][sloped].T @ tile[sloped]
            return total

        total = sum(each(part, self._chunks), np.zeros(shape, np.float32))
        bias = slopes.sum(axis=0)[:, None]
        return np.hstack([(total - bias * self.mean) * self.scale, bias])

    def _tiles(self, chunk: slice, classes: int) -> Iterator[tuple[slice, slice, Floats]]:
        width = min(self.width, _TILE_COLUMNS)
        # With many classes it is the weights that crowd the cache, and taller tiles reuse them.
        height = min(chunk.stop - chunk.start, max(_TILE_VALUES // width, 2 * classes))
        buffer = np.empty((height, width), np.float32)
        for start in range(chunk.start, chunk.stop, height):
            rows = slice(start, min(start + height, chunk.stop))
            block = self.stored[rows]
            for columns in slices(self.width, width):
                if (tile := block[:, columns]).dtype != np.float32:
                    tile = buffer[: rows.stop - start, : columns.stop - columns.start]
                    tile[:] = block[:, columns]
                yield rows, columns, tile
