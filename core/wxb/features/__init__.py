"""How pixels become the x of W·x + b. Everything else sees only the `Features` seam."""

from wxb.arrays import Shape
from wxb.features.base import Arrays, Features, Gallery, numbers
from wxb.features.encoder import Encoder
from wxb.features.patches import Patches
from wxb.features.pixels import Pixels
from wxb.kinds import KINDS

__all__ = ["Encoder", "Features", "Gallery", "Patches", "Pixels", "numbers", "stored_features"]


def stored_features(kind: str, shape: Shape, arrays: Arrays) -> Features:
    """From a model file's arrays. Raises ValueError or KeyError if they do not fit."""
    computed_by: type[Features] = globals()[KINDS[kind].computed_by]
    return computed_by.from_arrays(shape, arrays)
