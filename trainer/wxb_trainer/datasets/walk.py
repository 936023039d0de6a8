"""Finding the image files in a folder, past whatever else tools have left there."""

import os
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from wxb.images.formats import format_of

# A file with such a name is reported if it cannot be read. Others count only if they are images.
IMAGE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in (
        *("png", "jpg", "jpeg", "jpe", "jfif", "webp", "gif", "bmp", "tif", "tiff", "avif"),
        *("heic", "heif", "ppm", "pgm", "pbm", "pnm", "svg", "eps", "jp2", "jxl", "psd"),
    )
)
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found", "Thumbs.db"}


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a person would count as the folder's contents, sorted."""
    with os.scandir(folder) as found:
        visible = [each for each in found if each.name[0] != "." and each.name not in _CLUTTER]
    return sorted(visible, key=attrgetter("name"))


def image_files(folder: str | Path, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The paths of the images at any depth. Links are followed, but not round in circles."""
    real = os.path.realpath(folder)
    if any(ancestor == real or ancestor.startswith(real + os.sep) for ancestor in above):
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from image_files(entry.path, above | {real})
        elif is_image(entry):
            yield entry.path


def is_image(entry: os.DirEntry[str]) -> bool:
    if entry.name.lower().endswith(IMAGE_SUFFIXES):
        return entry.is_file() or (entry.is_symlink() and not Path(entry).exists())
    if not entry.is_file() or not os.access(entry, os.R_OK):
        return False
    with Path(entry).open("rb") as file:
        return format_of(file.read(64)) is not None
