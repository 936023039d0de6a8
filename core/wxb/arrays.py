"""The kinds of array that pass between modules, and their product."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]

Shape = tuple[int, int, int]
"""An image's height, width and channels."""


def times(x: Floats, rows: Floats) -> Floats:
    """x·rowsᵀ. For a few x, a matrix product spends most of its time in rearranging `rows`."""
    product: Floats = np.matvec(rows, x) if len(x) <= 8 else x @ rows.T
    return product
