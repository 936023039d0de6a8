"""Names for the kinds of array that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]

Shape = tuple[int, int, int]
"""An image's height, width and channels."""
