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
    **dict.fromkeys(["test", "testing", "eval", "evaluation", "holdout"], "test"),
}


def words(name: str) -> list[str]:
    """train, labels for trainLabels_2"""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_in(name: str) -> str | None:
    """The one part that a name such as seg_test or train-00000.parquet speaks of."""
    found = {PART_NAMES[word] for word in words(name) if word in PART_NAMES}
    return found.pop() if len(found) == 1 else None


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
    groups: Sequence[str] = ()
    """Each image's group, if a table names them."""
    val: int = 0
    """This many images at the end are the val part."""
    val_classes: int = 0
    """This many classes at the end are only in the val part."""
    layout: list[str] = field(default_factory=list)
    """For the user: where the labels came from, and then what was not used."""

    @property
    def trained_classes(self) -> list[str]:
        return self.classes[: len(self.classes) - self.val_classes]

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
        groups = [self.groups[i] for i in chosen] if self.groups else ()
        return replace(self, images=images, labels=self.labels[chosen], groups=groups, val=val)

    def with_val(self, val: "Listing") -> "Listing":
        """Classes are matched by name."""
        places = matched(val.classes, self.classes)
        classes = [*self.classes, *(val.classes[k] for k in np.unique(val.labels) if places[k] < 0)]
        labels = np.concatenate([self.labels, matched(val.classes, classes)[val.labels]])
        groups = [name for part in (self, val) for name in part.groups or [""] * len(part.labels)]
        return replace(
            self,
            images=[*self.images, *val.images],
            labels=labels,
            classes=classes,
            skipped=self.skipped + val.skipped,
            groups=groups,
            val=len(val.labels),
            val_classes=len(classes) - len(self.classes),
        )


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
