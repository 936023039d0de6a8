"""Whether there is enough to train or to measure on. Asked before reading, and again after."""

from collections.abc import Sequence

import numpy as np

from wxb.errors import DataError
from wxb.text import listing
from wxb_trainer.datasets.parts import Listing, matched


def check_classes(images: Listing) -> None:
    classes = images.trained_classes
    counts = np.bincount(images.labels[~images.is_val], minlength=len(classes))
    empty = [name for name, count in zip(classes, counts, strict=True) if not count]
    if not counts.any():
        raise DataError(f"There are no readable images to train on.{_example(images)}")
    if empty:
        raise DataError(
            f"The class {listing(empty)} is empty: it has no readable images. Add some, or remove "
            f"the class.{_example(images)}"
        )
    if len(classes) < 2:
        raise DataError(f"There is one class only, {images.classes[0]!r}. Give at least two.")


def check_overlap(images: Listing, labels: Sequence[str]) -> None:
    if not len(images.labels):
        raise DataError(f"There are no readable images to measure on.{_example(images)}")
    if (matched(images.classes, labels)[images.labels] < 0).all():
        raise DataError(
            f"The data's classes ({listing(images.classes)}) have no name in common with the "
            f"model's ({listing(labels)}). Rename them; an .npz can name them in 'class_names'."
        )


def _example(images: Listing) -> str:
    if not images.skipped:
        return ""
    first = images.skipped[0]
    return f" {len(images.skipped):,} files were skipped, such as {first.filename}: {first.error}"
