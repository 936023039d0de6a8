"""Recognising the same picture again."""

import numpy as np
import xxhash
from numpy.typing import NDArray

from wxb.arrays import Bytes, Integers

Hashes = NDArray[np.uint64]


MARKS = np.dtype([("hash", np.uint64), ("either_way", np.uint64)])
"""A hash of an image's pixels, and one that is the same for its mirror image."""
Marks = NDArray[np.void]


def marks(pixels: Bytes) -> Marks:
    result = np.empty(len(pixels), MARKS)
    result["hash"] = _hashes(pixels)
    result["either_way"] = np.minimum(result["hash"], _hashes(pixels[:, :, ::-1]))
    return result


def _hashes(pixels: Bytes) -> Hashes:
    return np.array([xxhash.xxh3_64_intdigest(image.tobytes()) for image in pixels], np.uint64)


def fingerprint(of: Hashes) -> Bytes:
    """A Bloom filter of a byte an image. It knows every member, and 2% of strangers."""
    bits = np.zeros(8 * max(256, len(of)), bool)
    bits[_places(of, len(bits))] = True
    return np.packbits(bits)


def is_mostly_from(these: Hashes, fingerprint: Bytes | None) -> bool:
    if fingerprint is None:
        return False
    bits = np.unpackbits(fingerprint)
    return bool(bits[_places(these, len(bits))].all(axis=1).mean() > 0.5)


def _places(of: Hashes, size: int) -> Integers:
    high, low = np.divmod(of[:, None], np.uint64(2**32))
    return np.asarray((low + high * np.arange(5, dtype=np.uint64)) % np.uint64(size), np.intp)
