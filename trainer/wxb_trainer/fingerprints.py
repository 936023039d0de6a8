"""Recognising the same picture again."""

import numpy as np
import xxhash
from numpy.typing import NDArray

from wxb.arrays import Bytes

Hashes = NDArray[np.uint64]

_SAMPLE = 64


def hashes(pixels: Bytes) -> Hashes:
    """64 bits for each image."""
    return np.array([xxhash.xxh3_64_intdigest(image.tobytes()) for image in pixels], np.uint64)


def fingerprint(of: Hashes) -> str:
    """The smallest few hashes: a sample of the set that does not depend on its order or names."""
    return np.unique(of)[:_SAMPLE].astype(">u8").tobytes().hex()


def is_mostly_from(these: Hashes, fingerprint: str) -> bool:
    """Whether, as far as the sample shows, most of `these` are in the fingerprinted set."""
    sample = np.frombuffer(bytes.fromhex(fingerprint), ">u8").astype(np.uint64)
    comparable = these[these <= sample[-1]] if len(sample) == _SAMPLE else these
    return bool(2 * np.isin(comparable, sample).sum() > len(comparable))
