"""Recognising a model's training images, and copies of them, from its file alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Integers, Mask
from wxb.errors import ModelError
from wxb.parallel import slices
from wxb_trainer.copies.groups import find_groups
from wxb_trainer.copies.likeness import Lens, unit
from wxb_trainer.copies.marks import EVEN, WIDTH, Marks
from wxb_trainer.datasets.names import Names

Fingerprint = Mapping[str, NDArray[Any]]

_STEPS = {6: 0.11, 3: 0.59}
"""By the bits for each number: the step between its levels, in standard deviations."""
_FINE_UP_TO = 10_000
# Stricter than within the training data: there a doubtful pair only stays in one fold, but here an
# image would drop out of the figures.
_ALIKE = 0.2


class Seen(NamedTuple):
    seen: Mask
    """Whether each image is a copy of a training image, or in a group with one."""
    groups: Integers


def fingerprint(lens: Lens, vectors: Floats, labels: Integers, names: Names) -> Fingerprint:
    bits = 6 if len(vectors) <= _FINE_UP_TO else 3
    spread = np.sqrt(np.square(vectors[:: 1 + len(vectors) // 50_001]).mean(axis=0)) + 1e-3
    order = np.argsort(labels, kind="stable")
    levels = np.concatenate(
        [_levels(vectors[order[some]], spread, bits) for some in slices(len(order), 4096)]
    )
    return {
        "fingerprint_lens": np.array([*lens, spread], np.float32),
        "fingerprint_outlines": np.packbits([levels >> bit & 1 for bit in range(bits)], axis=None),
        "fingerprint_counts": np.bincount(labels),
        "fingerprint_names": np.unique(names.keys),
    }


def recognise(stored: Fingerprint, marks: Marks, labels: Integers, names: Names) -> Seen:
    """`labels` are the model's own numbers for the images' classes, or −1."""
    try:
        if "fingerprint_outlines" in stored:
            return _by_outlines(stored, marks, labels, names)
        # Format 1 has a Bloom filter, which takes 2% of strangers for members. That is too many to
        # leave images out by, so it can only say that all or none were seen.
        mostly = "fingerprint" in stored and _in_bloom_filter(stored["fingerprint"], marks) > 0.5
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise ModelError(f"The model's fingerprint is damaged ({error}). Retrain it.") from error
    groups = find_groups(Lens.fitted_to(marks).vectors(marks), labels, names).related
    return Seen(np.full(len(marks), mostly), groups)


def _by_outlines(stored: Fingerprint, marks: Marks, labels: Integers, names: Names) -> Seen:
    """The training images and the new ones are rounded alike, and grouped as one set."""
    (centre, scale, spread), counts = stored["fingerprint_lens"], stored["fingerprint_counts"]
    count = int(counts.sum())
    bits = 6 if count <= _FINE_UP_TO else 3
    planes = np.unpackbits(stored["fingerprint_outlines"])[: bits * count * WIDTH]
    known = np.zeros((count, WIDTH), np.uint8)
    for bit, plane in enumerate(planes.reshape(bits, count, WIDTH)):
        known |= plane << bit
    levels = np.concatenate([known, _levels(Lens(centre, scale).vectors(marks), spread, bits)])
    vectors = unit((levels - np.float32(2**bits - 1) / 2) * spread)
    labels = np.concatenate([np.repeat(np.arange(len(counts)), counts), labels])
    named = Names(names.images + count, names.keys)
    groups = find_groups(vectors, labels, named, _ALIKE, _STEPS[bits]).related[count:]
    seen = groups < count  # A group is known by its lowest index.
    seen |= np.isin(groups, groups[names.images[np.isin(names.keys, stored["fingerprint_names"])]])
    return Seen(seen, groups)


def _levels(vectors: Floats, spread: Floats, bits: int) -> Bytes:
    steps = vectors / (spread * _STEPS[bits])
    # The nudge keeps a number that is nothing but rounding error, as a grey picture's colour is,
    # from falling now on one side of zero and now on the other.
    steps[:, :EVEN] += 0.25
    return np.asarray(np.clip(steps + 2 ** (bits - 1), 0, 2**bits - 1), np.uint8)


def _in_bloom_filter(packed: Bytes, marks: Marks) -> float:
    bits = np.unpackbits(packed)
    high, low = np.divmod(marks["hash"][:, None], np.uint64(2**32))
    places = (low + high * np.arange(5, dtype=np.uint64)) % np.uint64(len(bits))
    return float(bits[places].all(axis=1).mean())
