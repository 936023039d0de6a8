"""Whether a run can fit this machine. It is asked before any image is read."""

import shutil
import tempfile

from wxb.errors import ResourceError
from wxb.machine import granted_memory
from wxb_trainer.optim import span

IN_MEMORY_BYTES = 2**30
_BASE_BYTES = 100e6
_BYTES_AN_IMAGE = 1200  # Its path, its marks, and the search for its copies.
_SCORE_ARRAYS, _WEIGHT_ARRAYS, _GRAM_ARRAYS = 5, 30, 6


def rows_fit_in_memory(size: int) -> bool:
    """If not, they go to a temporary file."""
    return size <= min(IN_MEMORY_BYTES, granted_memory() / 3)


def check_room(
    rows: int, width: int, item_bytes: int, classes: int, remedy: str, more: float = 0
) -> None:
    """`remedy` says how to get fewer features. `more` is what the encoding itself takes."""
    stored, is_in_span = rows * width * item_bytes, span.is_worthwhile(rows, width)
    floats = _SCORE_ARRAYS * rows * classes + _WEIGHT_ARRAYS * classes * (
        rows if is_in_span else width
    )
    floats += _GRAM_ARRAYS * (rows**2 + classes * width) if is_in_span else 16 * classes**2
    needed = _BASE_BYTES + more + rows * _BYTES_AN_IMAGE + 4 * floats
    needed += stored * rows_fit_in_memory(stored)
    what = f"{rows:,} images of {classes:,} classes, with {width:,} features each, need about"
    if needed > (granted := granted_memory()):
        raise ResourceError(
            f"{what} {needed / 1e9:.1f} GB of memory, and {granted / 1e9:.1f} GB is allowed here. "
            f"Use fewer images or classes, {remedy}, or a larger machine."
        )
    folder = tempfile.gettempdir()
    if not rows_fit_in_memory(stored) and stored > (free := shutil.disk_usage(folder).free):
        raise ResourceError(
            f"{what} {stored / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. Point "
            f"TMPDIR at a larger disk, or use {remedy}."
        )
