"""What the readers hand over, and the decoded form that everything else uses."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec import Struct

from wxb.arrays import Bytes, Integers

PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


class Skipped(Struct, frozen=True):
    filename: str
    error: str


@dataclass(frozen=True)
class Listing:
    """One part of a data set, not yet decoded."""

    images: Bytes | list[str]
    """N×H×W×C pixels, or N paths from `root`."""
    labels: Integers
    classes: list[str]
    root: Path = Path()
    skipped: list[Skipped] = field(default_factory=list)


Parts = dict[str, Callable[[], Listing]]
"""By "train", "val" or "test". A part is read only if it is asked for."""


@dataclass(frozen=True)
class Images:
    """Decoded, labelled images."""

    pixels: Bytes
    labels: Integers
    classes: list[str]
    origins: Integers
    """Which of the listings that were decoded together each image came from."""
    filenames: list[str] | None
    skipped: list[Skipped]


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
