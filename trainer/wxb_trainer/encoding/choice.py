"""Which kind of features a run uses, and at what size."""

from contextlib import suppress
from statistics import median

import numpy as np

from wxb.arrays import Shape
from wxb.errors import ImageError, WxbError
from wxb.images import formats, read_bytes
from wxb.kinds import KINDS, OWN_ENCODER
from wxb.limits import Limits
from wxb_trainer.datasets.parts import Listing, Sources
from wxb_trainer.options import Options

_SMALL_SIDE = 64
_FILE_SIDE, _LARGEST_SIDE = 32, 256
_HEADERS = 100


def choose_kind(listing: Listing, options: Options) -> str:
    """`auto` depends on the data and the options alone, never on the network or the clock."""
    if options.features != "auto":
        return options.features if options.features in KINDS else OWN_ENCODER
    small = options.size or options.gray or _is_median_small(listing.images[: -listing.val or None])
    return "pixels" if small else "dinov2"


def plain_shape(listing: Listing, options: Options) -> Shape:
    """For pixels and patches. Arrays keep their own shape, as far as the options let them."""
    if (options.size or 0) > _LARGEST_SIDE:
        raise WxbError(f"size is {options.size}, but at most {_LARGEST_SIDE} without an encoder.")
    first = listing.images[0]
    height, width, channels = (
        first.shape if isinstance(first, np.ndarray) else (_FILE_SIDE, _FILE_SIDE, 3)
    )
    return options.size or height, options.size or width, 1 if options.gray else min(channels, 3)


def _is_median_small(sources: Sources) -> bool:
    """An evenly spread sample settles it, unless that is too mixed to tell."""
    sides = _longer_sides(sources[:: max(1, len(sources) // _HEADERS)])
    if not sides or 0.2 < np.mean(np.array(sides) <= _SMALL_SIDE) < 0.8:
        sides = _longer_sides(sources)
    return median(sides or [0]) <= _SMALL_SIDE


def _longer_sides(sources: Sources) -> list[int]:
    """From the headers. Unreadable files have no say."""
    sides = []
    for source in sources:
        with suppress(ImageError):
            if isinstance(source, np.ndarray):
                sides.append(max(source.shape[:2]))
            else:
                sides.append(max(formats.open_file(read_bytes(source), Limits.image_pixels).size))
    return sides
