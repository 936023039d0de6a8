"""Working through many images a few at a time, on threads where that pays."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from wxb.arrays import Bytes
from wxb.parallel import each, slices

T = TypeVar("T")
Sources = Sequence[Any] | Bytes

_THREADED_BYTES = 8192
_THREADED_OPERATIONS = 1_000_000


def in_pieces(
    work: Callable[[Sources], T], sources: Sources, operations: int, in_flight: int | None = None
) -> Iterator[T]:
    """`work` on a few sources at a time, in order."""
    # Photos and encoders work outside Python's lock and gain from threads. Thumbnails only fight
    # over it, unless they are decoded already.
    is_light = operations < _THREADED_OPERATIONS and not _are_large(sources[:16])
    step = 256 if is_light else 4 if operations > 100 * _THREADED_OPERATIONS else 16
    if is_light and not (in_flight or isinstance(sources, np.ndarray)):
        return (work(sources[piece]) for piece in slices(len(sources), step))
    return each(lambda piece: work(sources[piece]), slices(len(sources), step), in_flight)


def _are_large(sources: Sources) -> bool:
    def size(source: object) -> int:
        if isinstance(source, str | os.PathLike):
            with suppress(OSError, ValueError):
                return Path(source).stat().st_size
        return len(source) if isinstance(source, bytes) else getattr(source, "size", 0)

    return sum(map(size, sources)) > _THREADED_BYTES * len(sources)
