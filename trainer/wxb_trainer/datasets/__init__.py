"""Opening whatever the user points at. Each format has one small reader beside this file."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer.datasets import archives, arrays, cifar, downloads, folders, idx, table
from wxb_trainer.datasets.parts import Parts
from wxb_trainer.datasets.walk import entries

Data = str | os.PathLike[str] | tuple[Any, Any]
"""A path, the name of a download, or arrays of (images, labels)."""


@contextmanager
def open_data(data: Data) -> Iterator[Parts]:
    """The data set's parts. An archive's files last until the block ends."""
    with ExitStack() as cleanup:
        if isinstance(data, tuple):
            yield {"train": partial(arrays.from_arrays, *map(np.asarray, data))}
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
    if isinstance(data, tuple):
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
    inside = folders.subfolders(folder)
    if len(inside) < 2:  # Not class folders, then: perhaps a table of labels, or a wrapping folder.
        tables = [entry for entry in entries(folder) if entry.name.lower().endswith(".csv")]
        if len(tables) == 1:
            return table.read(Path(tables[0]))
        if inside and not folder.resolve().is_relative_to(inside[0].resolve()):
            return _read_folder(inside[0])
    return folders.read(folder)
