"""Opening whatever the user points at. Each format has one small reader beside this file."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer import downloads
from wxb_trainer.datasets import archives, arrays, cifar, folders, idx, table
from wxb_trainer.datasets.parts import Parts
from wxb_trainer.datasets.walk import entries, is_image

Data = str | os.PathLike[str] | tuple[Any, Any]
"""A path, the name of a download, or arrays of (images, labels)."""


@contextmanager
def open_data(data: Data) -> Iterator[Parts]:
    """The data set's parts. An archive's files last until the block ends."""
    with ExitStack() as cleanup:
        if isinstance(data, tuple | list):
            yield {"train": partial(arrays.from_pair, data)}
        elif os.fspath(data) and Path(data).exists():
            yield _read(Path(os.path.abspath(data)), cleanup)  # noqa: PTH100 (links keep their names)
        elif (name := os.fspath(data)) in downloads.KNOWN:
            path, class_names = downloads.fetch(name), downloads.KNOWN[name].class_names
            yield idx.read(path, class_names) if class_names else _read(path, cleanup)
        else:
            raise DataError(
                f"There is no file or folder {name!r}. Give a folder of class folders, an archive, "
                f"a CSV, an .npz, or one of the names {' and '.join(downloads.KNOWN)}."
            )


def name_of(data: Data) -> str:
    """pets for ./pets/, pets.zip or pets.tar.gz"""
    if isinstance(data, tuple | list):
        return "arrays"
    name = unicode_name(Path(os.path.abspath(data)).name)  # noqa: PTH100
    suffix = r"(\.tar)?\.(npz|csv|tsv|txt|zip|tar|tgz|gz|xz|bz2)$"
    return re.sub(suffix, "", name, flags=re.IGNORECASE).lstrip(".") or "data"


def held_out_part(parts: Parts) -> str:
    """The part to measure a model on."""
    return next(name for name in ("test", "val", "train") if name in parts)


def _read(path: Path, cleanup: ExitStack) -> Parts:
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() == ".npz":
        return arrays.read(path)
    if path.suffix.lower() in table.SUFFIXES:
        return table.read(path)
    if idx.IMAGES.fullmatch(path.name):
        return {"train": partial(idx.read_pair, path)}
    unpacked = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wxb-"))) / path.name
    unpacked.mkdir()
    archives.unpack(path, unpacked)
    return _read_folder(unpacked)


def _read_folder(folder: Path) -> Parts:
    if parts := cifar.read(folder) or idx.read(folder):
        return parts
    inside, tables = folders.subfolders(folder), _label_tables(folder)
    if len(inside) < 2 and len(tables) == 1:
        return table.read(tables[0])
    if len(inside) == 1 and _is_wrapped(inside[0]):
        return _read_folder(inside[0])
    if tables and not folders.part_folders(folder):
        labels = {name for part in table.read(tables[0]).values() for name in part().classes}
        if not labels <= {each.name for each in inside}:
            raise DataError(
                f"{tables[0].name} labels the images differently from the folders beside it. Give "
                "the CSV itself to use its labels, or move it away to use the folders' names."
            )
    return folders.read(folder)


def _label_tables(folder: Path) -> list[Path]:
    files = (Path(entry) for entry in entries(folder) if entry.name.lower().endswith(".csv"))
    return [file for file in files if table.lists_images(file)]


def _is_wrapped(only: Path) -> bool:
    """Whether a folder's only subfolder is the data set, and not its one class."""
    if only.parent.resolve().is_relative_to(only.resolve()):  # A link back up.
        return False
    holds_images = any(map(is_image, entries(only)))
    return not holds_images or len(folders.subfolders(only)) > 1 or bool(_label_tables(only))
