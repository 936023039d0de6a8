"""Opening whatever the user points at. Each format has one small reader beside this file."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from wxb.errors import DataError
from wxb.text import unicode_name
from wxb_trainer import downloads
from wxb_trainer.datasets import archives, arrays, idx, layout, tables
from wxb_trainer.datasets.names import check_pattern
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.datasets.parts import Parts as Parts
from wxb_trainer.datasets.walk import entries as entries
from wxb_trainer.datasets.walk import is_image as is_image
from wxb_trainer.options import Labelling
from wxb_trainer.progress import note

Data = str | os.PathLike[str] | tuple[Any, Any]
"""A path, the name of a download, or arrays of (images, labels)."""

_CLASSES_SHOWN = 12


@contextmanager
def open_data(data: Data, labelling: Labelling | None = None) -> Iterator[Parts]:
    """The data set's parts. An archive's files last until the block ends."""
    labelling = labelling or Labelling()
    with ExitStack() as cleanup:
        if isinstance(data, tuple | list):
            yield {"train": partial(arrays.from_pair, data)}
        elif os.fspath(data) and Path(data).exists():
            yield _read(Path(os.path.abspath(data)), labelling, cleanup)  # noqa: PTH100 (links keep their names)
        elif (name := os.fspath(data)) in downloads.KNOWN:
            path, class_names = downloads.fetch(name), downloads.KNOWN[name].class_names
            yield idx.read(path, class_names) if class_names else _read(path, labelling, cleanup)
        else:
            raise DataError(
                f"There is no file or folder {name!r}. Give a folder of class folders, an archive, "
                f"a table, an .npz, or one of the names {' and '.join(downloads.KNOWN)}."
            )


def name_of(data: Data) -> str:
    """pets for ./pets/, pets.zip or pets.tar.gz"""
    if isinstance(data, tuple | list):
        return "arrays"
    name = unicode_name(Path(os.path.abspath(data)).name)  # noqa: PTH100
    suffix = r"(\.tar)?\.(npz|csv|tsv|txt|jsonl?|parquet|zip|tar|tgz|gz|xz|bz2)$"
    return re.sub(suffix, "", name, flags=re.IGNORECASE).lstrip(".") or "data"


def held_out_part(parts: Parts) -> str:
    """The part to measure a model on."""
    return next(name for name in ("test", "val", "train") if name in parts)


def take(parts: Parts, name: str, labelling: Labelling) -> Listing:
    """One part. What was found is shown before any of its images is read."""
    images = parts[name]()
    if name == "train" or len(parts) == 1:  # Another part's files may be named in another way.
        check_pattern(images, labelling.group)
    source, *unused = images.layout
    counts = np.bincount(images.labels, minlength=len(images.classes)).tolist()
    classes = [f"{label} ({count:,})" for label, count in zip(images.classes, counts, strict=True)]
    more = f" and {len(classes) - _CLASSES_SHOWN:,} more" * (len(classes) > _CLASSES_SHOWN)
    note(
        f"Found {len(images.labels):,} {name} images, labelled by {source}: "
        + ", ".join(classes[:_CLASSES_SHOWN])
        + more
    )
    for line in unused:
        note(line)
    return images


def _read(path: Path, labelling: Labelling, cleanup: ExitStack) -> Parts:
    @cache
    def scratch() -> Path:
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wxb-")))

    if path.is_dir():
        return layout.read_folder(path, labelling, scratch)
    if path.suffix.lower() == ".npz":
        return arrays.read(path)
    if path.suffix.lower() in tables.SUFFIXES:
        return layout.read_table(path, labelling, scratch)
    if idx.IMAGES.fullmatch(path.name):
        return {"train": partial(idx.read_pair, path)}
    (unpacked := scratch() / path.name).mkdir()
    archives.unpack(path, unpacked)
    return layout.read_folder(unpacked, labelling, scratch)
