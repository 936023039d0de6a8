"""With fewer rows than columns, the optimal W lies in the rows' span (the representer theorem).

So N rows of any width can be fitted as N rows of width N, in coordinates that keep all lengths and
angles, and with them the objective. 300 photos at 256×256 shrink from 59 million numbers to 90,000.
"""

from collections.abc import Callable

import numpy as np

from wxb.arrays import Floats
from wxb.parallel import each, slices
from wxb_trainer.optim.matrix import Matrix

MOST_ROWS = 5000
"""Finding the coordinates takes time in proportion to N³."""
_TILE_VALUES = 2_000_000


def is_worthwhile(count: int, width: int) -> bool:
    return count <= MOST_ROWS and width >= count * max(2, count / 250)


def in_span(matrix: Matrix) -> tuple[Matrix, Callable[[Floats], Floats]]:
    """The matrix to fit, and a function that turns its [W b] into the original's."""
    if not is_worthwhile(matrix.count, matrix.width):
        return matrix, lambda weights: weights
    power, axes = np.linalg.eigh(_gram(matrix))
    real = power > power[-1] * 1e-7  # Fainter directions are float32's rounding.
    if not real.any():
        return matrix, lambda weights: weights
    lengths, axes = np.sqrt(power[real]), axes[:, real]
    small = Matrix(axes * lengths, trained=matrix.trained)

    def lift(weights: Floats) -> Floats:
        lifted = matrix.gradient(axes @ (weights[:, :-1] * small.scale / lengths).T)
        lifted[:, -1] = weights[:, -1] - (weights[:, :-1] * small.scale) @ small.mean
        return lifted

    return small, lift


def _gram(matrix: Matrix) -> Floats:
    def part(columns: slice) -> Floats:
        tile = matrix.rows(np.arange(matrix.count), columns)
        return tile @ tile.T

    gram = np.zeros((matrix.count, matrix.count), np.float32)
    for product in each(part, slices(matrix.width, max(1024, _TILE_VALUES // matrix.count))):
        gram += product
    return gram
