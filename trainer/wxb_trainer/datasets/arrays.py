"""Arrays of images and labels: in memory, or in an `.npz` file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Bytes
from wxb.errors import DataError
from wxb.npz import array_names, read_npz
from wxb.text import listing
from wxb_trainer.datasets.parts import PART_NAMES, Listing, Parts, numbered, unpack_limit

_LABELS_OF = {"images": "labels", **{f"x_{name}": f"y_{name}" for name in PART_NAMES}}


def read(file: Path) -> Parts:
    def part(images: str, labels: str) -> Listing:
        arrays = read_npz(file, unpack_limit(file), refuse, [images, labels, "class_names"])
        if labels not in arrays:
            raise DataError(f"{file.name} has {images!r} but no {labels!r}. Add the labels.")
        return from_arrays(arrays[images], arrays[labels], arrays.get("class_names"))

    def refuse(cause: str) -> DataError:
        return DataError(f"Cannot read {file.name}: {cause}.")

    names = array_names(file, refuse)
    spelt = {name.lower(): name for name in names}
    parts: Parts = {
        PART_NAMES.get(x.removeprefix("x_"), "train"): partial(part, spelt[x], spelt.get(y, y))
        for x, y in _LABELS_OF.items()
        if x in spelt
    }
    if not parts:
        raise DataError(
            f"{file.name} holds {listing(names) or 'nothing'}. Expected 'images' and 'labels', or "
            "'x_train', 'y_train', 'x_test' and 'y_test'."
        )
    return parts


def from_pair(pair: Sequence[Any]) -> Listing:
    try:
        images, labels = map(np.asarray, pair)
    except ValueError as error:
        message = f"Expected (images, labels), with the images all of one size ({error})."
        raise DataError(message) from error
    return from_arrays(images, labels)


def from_arrays(images: NDArray[Any], labels: NDArray[Any], class_names: Any = None) -> Listing:
    layout = ["an array of labels"]
    pixels, labels = _pixels(images), _labels(labels)
    if len(labels) != len(pixels):
        raise DataError(f"There are {len(pixels):,} images but {len(labels):,} labels.")
    values, numbers = np.unique(labels, return_inverse=True)
    if class_names is None or labels.dtype.kind == "U":
        order, classes = numbered([str(value) for value in values.tolist()])
        return Listing(pixels, order[numbers], classes, layout=layout)
    names = [str(name) for name in _labels(np.asarray(class_names)).tolist()]
    if values[0] < 0 or values[-1] >= len(names) or len(set(names)) < len(names):
        raise DataError(
            f"The labels run from {values[0]} to {values[-1]}, which does not fit "
            f"{len(set(names))} different class names. Labels count from 0."
        )
    return Listing(pixels, numbers, [names[value] for value in values.tolist()], layout=layout)


def _pixels(images: NDArray[Any]) -> Bytes:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4 and images.shape[3] not in (1, 3, 4) and images.shape[1] in (1, 3):
        images = images.transpose(0, 2, 3, 1)  # PyTorch's order.
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or not images.size:
        raise DataError(
            f"The images have the shape {images.shape}. Expected at least one image, as N×H×W or "
            "N×H×W×C with 1, 3 or 4 channels."
        )
    plain = images.dtype.kind in "iu" and images.dtype != np.uint16
    if images.dtype != np.uint8 and not (plain and images.min() >= 0 and 1 < images.max() <= 255):
        raise DataError(
            f"The pixels are {images.dtype}, so their scale is unclear. Save them as uint8 from 0 "
            "to 255: for values from 0 to 1, (x * 255).round().astype('uint8')."
        )
    return np.ascontiguousarray(images, np.uint8)


def _labels(labels: NDArray[Any]) -> NDArray[Any]:
    """One whole number or string for each image."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    numeric = labels.dtype.kind in "biuf"
    if (
        labels.ndim == 2
        and numeric
        and np.isin(labels, (0, 1)).all()
        and (labels.sum(1) == 1).all()
    ):
        return np.asarray(labels.argmax(axis=1))
    if labels.ndim == 1 and numeric and (abs(labels) < 2**53).all() and (labels % 1 == 0).all():
        return labels.astype(np.int64)
    if labels.ndim == 1 and labels.dtype.kind == "S":
        return np.char.decode(labels, "utf-8", "backslashreplace")
    if (
        labels.ndim == 1
        and labels.dtype.kind in "UOT"
        and all(isinstance(each, str | int) for each in labels.tolist())
    ):
        return np.array([str(label) for label in labels.tolist()], str)
    raise DataError(
        f"The labels are {labels.dtype} of shape {labels.shape}. Expected one whole number or "
        "string for each image, or one-hot rows."
    )
