"""MNIST's IDX files: 0, 0, a type byte, a count of dimensions, their big-endian sizes, the data."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from wxb.arrays import Bytes
from wxb.errors import DataError
from wxb_trainer.datasets.arrays import from_arrays
from wxb_trainer.datasets.parts import Listing, Parts, unpack_limit
from wxb_trainer.datasets.walk import entries

IMAGES = re.compile(r"(.*)images[-.]idx3-ubyte(\.gz)?")


def read(folder: Path, class_names: Sequence[str] | None = None) -> Parts:
    """The parts that `folder` holds; none if it has no IDX files."""
    stems: dict[str, str] = {}
    parts: Parts = {}
    for entry in entries(folder):
        if (match := IMAGES.fullmatch(entry.name)) and Path(entry).is_file():
            part = "test" if re.search("t10k|test", match[1]) else "train"
            if stems.setdefault(part, match[1]) != match[1]:
                raise DataError(f"{folder.name} has two sets of IDX {part} images. Keep one.")
            parts[part] = partial(read_pair, Path(entry), class_names)
    return parts


def read_pair(images: Path, class_names: Sequence[str] | None = None) -> Listing:
    stem = images.name.rpartition("images")[0]
    names = [f"{stem}labels{dot}idx1-ubyte{packed}" for dot in "-." for packed in ("", ".gz")]
    labels = next(
        (images.parent / name for name in names if (images.parent / name).is_file()), None
    )
    if labels is None:
        raise DataError(f"{images.name} has no labels. Put {names[0]} beside it.")
    return from_arrays(_array(images, 3), _array(labels, 1), class_names)


def _array(file: Path, dimensions: int) -> Bytes:
    with file.open("rb") as raw:  # Browsers unpack a download and keep its name.
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            if stream.read(4) != bytes([0, 0, 8, dimensions]):
                raise ValueError(f"it does not start as {dimensions}-dimensional bytes")
            shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
            size = math.prod(shape)
            if size > unpack_limit(file) or len(data := stream.read(size + 1)) != size:
                raise ValueError(f"it declares the shape {shape}, which does not fit its size")
            return np.frombuffer(data, np.uint8).reshape(shape)
        except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
            message = f"{file.name} is not a whole IDX file: {error}. Download it again."
            raise DataError(message) from error
