"""Finding the image files in a folder, past whatever else tools have left there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from wxb.images.formats import format_of
from wxb.text import unicode_name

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


@dataclass(frozen=True)
class Folder:
    name: str
    path: str
    images: list[str]
    others: list[str]
    """The paths of its files that are not images."""
    folders: list["Folder"]

    @cached_property
    def every_image(self) -> list[str]:
        return [*self.images, *(path for folder in self.folders for path in folder.every_image)]

    @property
    def filled(self) -> list["Folder"]:
        """The subfolders that have images, at any depth."""
        return [folder for folder in self.folders if folder.every_image]

    def down_to(self, depth: int) -> list["Folder"]:
        """This folder, and those at most `depth` below it."""
        return [self, *(each for f in self.folders if depth for each in f.down_to(depth - 1))]


def scan(path: str, above: frozenset[str] = frozenset()) -> Folder:
    """The names of all that a folder holds."""
    folder = Folder(unicode_name(Path(path).name), path, [], [], [])
    above |= {os.path.realpath(path)}
    for entry in entries(path):
        if not _is_folder(entry):
            (folder.images if is_image(entry) else folder.others).append(entry.path)
        elif not _leads_back(entry, above):
            folder.folders.append(scan(entry.path, above))
    return folder


def image_files(path: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The paths of the images at any depth, one by one."""
    above |= {os.path.realpath(path)}
    for entry in entries(path):
        if not _is_folder(entry):
            yield from [entry.path] * is_image(entry)
        elif not _leads_back(entry, above):
            yield from image_files(entry.path, above)


def is_image(entry: os.DirEntry[str]) -> bool:
    is_file = Path(entry).is_file() if entry.is_symlink() else entry.is_file()
    if entry.name.lower().endswith(IMAGE_SUFFIXES):
        return is_file or (entry.is_symlink() and not Path(entry).exists())
    if not is_file or not os.access(entry, os.R_OK):
        return False
    with Path(entry).open("rb") as file:
        return format_of(file.read(64)) is not None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()  # It may link to itself.


def _leads_back(entry: os.DirEntry[str], above: frozenset[str]) -> bool:
    """Links are followed, but not round in circles."""
    real = os.path.realpath(entry)
    return any(ancestor == real or ancestor.startswith(real + os.sep) for ancestor in above)
