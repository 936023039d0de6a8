"""How pixels become the x of W·x + b. Everything else sees only the `Features` seam."""

from wxb.features.base import Features, Gallery, numbers
from wxb.features.patches import Patches
from wxb.features.pixels import Pixels

KINDS: dict[str, type[Features]] = {Pixels.kind: Pixels, Patches.kind: Patches}

__all__ = ["KINDS", "Features", "Gallery", "Patches", "Pixels", "numbers"]
