"""What is kept of each picture once its pixels are gone: a hash, an outline, and its smoothness.

The outline is the picture's lowest frequencies (a DCT), seen through a window that fades towards
the edges. Saving, resizing or shifting a picture a little hardly changes it.
"""

from functools import cache

import numpy as np
import xxhash
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Mask, Shape
from wxb.verdicts import smoothness

_LUMA, _CHROMA = 7, 2
_FADE = 0.3

_ACROSS = np.r_[np.tile(np.arange(_LUMA), _LUMA), np.tile(np.arange(_CHROMA), 2 * _CHROMA)]
_ORDER = np.argsort(_ACROSS % 2, kind="stable")
WIDTH = len(_ACROSS)
EVEN = int((_ACROSS % 2 == 0).sum())
"""Mirroring a picture keeps the first EVEN numbers of its outline, and negates the others."""

MARKS = np.dtype([("hash", np.uint64), ("outline", np.float16, WIDTH), ("smoothness", np.float32)])
Marks = NDArray[np.void]


def marks_of(pixels: Bytes) -> Marks:
    """For N×H×W×C pixels. An outline's first number is the mean brightness."""
    count, height, width, channels = pixels.shape
    marks = np.empty(count, MARKS)
    marks["hash"] = [xxhash.xxh3_64_intdigest(image) for image in np.ascontiguousarray(pixels)]
    columns = _waves(height) @ pixels.reshape(count, height, width * channels).astype(np.float32)
    across, kept = _across((height, width, channels))
    spectrum = columns.reshape(-1, width * channels) @ across
    marks["outline"] = spectrum.reshape(count, _LUMA * across.shape[1])[:, kept]
    marks["smoothness"] = smoothness(pixels)
    return marks


def are_blank(marks: Marks) -> Mask:
    """Of one colour, give or take a level."""
    return np.asarray(
        (marks["smoothness"] < -0.75) & (abs(marks["outline"][:, 1:_LUMA]).max(1) < 1)
    )


@cache
def _waves(length: int) -> Floats:
    """frequencies×length. The first row takes a mean, and the others sum to zero."""
    places = (np.arange(length) + 0.5) / length
    window = np.sin(np.pi / 2 * np.minimum(np.minimum(places, 1 - places) / _FADE, 1)) ** 2
    window /= window.sum()
    waves = np.cos(np.pi * np.arange(_LUMA)[:, None] * places) * window
    waves[1:] -= waves[1:].sum(axis=1, keepdims=True) * window
    return np.asarray(waves, np.float32)


@cache
def _across(shape: Shape) -> tuple[Floats, NDArray[np.intp]]:
    """From a row of pixels to its frequencies of brightness and of two colour differences.

    Also where, among all frequencies down and across, the outline's numbers lie.
    """
    colours = [[1, 0, 0]] if shape[2] == 1 else np.array([[1, 3, -1], [1, 0, 2], [1, -3, -1]]) / 3
    across = np.einsum("fw,ck->wckf", _waves(shape[1]), colours).reshape(-1, 3 * _LUMA)
    places = np.arange(_LUMA * 3 * _LUMA).reshape(_LUMA, 3, _LUMA)
    kept = [places[:, 0], places[:_CHROMA, 1, :_CHROMA], places[:_CHROMA, 2, :_CHROMA]]
    return across.astype(np.float32), np.concatenate(kept, axis=None)[_ORDER]
