"""What the readers hand over: labelled images that have not been decoded."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from msgspec import Struct

from wxb.arrays import Bytes, Integers, Mask
from wxb.text import unicode_name

PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


class Skipped(Struct, frozen=True):
    filename: str
    error: str


Source = str | bytes | Bytes
"""A file's path, a file's bytes, or H×W×C pixels."""
Sources = Sequence[Source] | Bytes


@dataclass(frozen=True)
class Listing:
    """One part of a data set, or its train and val parts together."""

    images: Sources
    labels: Integers
    classes: list[str]
    root: Path = Path()
    """The user is told paths from here."""
    skipped: list[Skipped] = field(default_factory=list)
    val: int = 0
    """This many images at the end are the val part."""

    @property
    def is_val(self) -> Mask:
        return np.arange(len(self.labels)) >= len(self.labels) - self.val

    def filename(self, index: int) -> str:
        if isinstance(source := self.images[index], str):
            return unicode_name(source.removeprefix(f"{self.root}{os.sep}"))
        return f"image {index}"

    def only(self, chosen: Integers) -> "Listing":
        images = self.images
        images = images[chosen] if isinstance(images, np.ndarray) else [images[i] for i in chosen]
        val = int(self.is_val[chosen].sum())
        return replace(self, images=images, labels=self.labels[chosen], val=val)

    def with_val(self, val: "Listing") -> "Listing":
        """Classes are matched by name."""
        places = matched(val.classes, self.classes)
        classes = [*self.classes, *(val.classes[k] for k in np.unique(val.labels) if places[k] < 0)]
        labels = np.concatenate([self.labels, matched(val.classes, classes)[val.labels]])
        images, skipped = [*self.images, *val.images], self.skipped + val.skipped
        return Listing(images, labels, classes, self.root, skipped, len(val.labels))


Parts = dict[str, Callable[[], Listing]]
"""By "train", "val" or "test". A part is read only if it is asked for."""


def numbered(names: Sequence[str], also: Sequence[str] = ()) -> tuple[Integers, list[str]]:
    """Each name's number, and the classes in a person's order: 1, 2, 10."""
    classes = sorted({*names, *also}, key=_natural)
    number = {name: index for index, name in enumerate(classes)}
    return np.array([number[name] for name in names], np.intp), classes


def matched(names: Sequence[str], among: Sequence[str]) -> Integers:
    """Each name's place in `among`, or −1. macOS and Linux spell the same accent differently."""
    place = {unicodedata.normalize("NFC", name): index for index, name in enumerate(among)}
    return np.array([place.get(unicodedata.normalize("NFC", name), -1) for name in names], np.intp)


def unpack_limit(file: Path) -> int:
    """The most that a file may unpack to. Real data sets shrink by far less than 200 times."""
    return 2**28 + 200 * file.stat().st_size


def _natural(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
