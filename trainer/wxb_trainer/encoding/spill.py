"""Room for N×D bytes: in memory if they are few, else in a temporary file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from wxb.arrays import Bytes, Integers
from wxb.errors import WxbError

IN_MEMORY_BYTES = 2**30


class DiskRows:
    """Read on demand, and not mapped: a mapping counts as our memory, and dies on a full disk."""

    def __init__(self, file: IO[bytes], shape: tuple[int, int]) -> None:
        self._file, self.shape = file, shape

    def __setitem__(self, rows: slice, block: Bytes) -> None:
        self._file.seek(rows.start * self.shape[1])
        self._file.write(block.tobytes())
        self._file.flush()

    def __getitem__(self, rows: slice | Integers, /) -> Bytes:
        if not isinstance(rows, slice):
            return np.concatenate([self[row : row + 1] for row in rows.tolist()])
        width = self.shape[1]
        data = os.pread(self._file.fileno(), (rows.stop - rows.start) * width, rows.start * width)
        return np.frombuffer(data, np.uint8).reshape(-1, width)


@contextmanager
def byte_rows(count: int, width: int) -> Iterator[Bytes | DiskRows]:
    if count * width <= IN_MEMORY_BYTES:
        yield np.empty((count, width), np.uint8)
        return
    try:
        with tempfile.TemporaryFile(prefix="wxb-") as file:
            yield DiskRows(file, (count, width))
    except OSError as error:
        raise WxbError(
            f"Cannot keep {count * width / 1e9:.1f} GB of features in {tempfile.gettempdir()}: "
            f"{error.strerror}. Point TMPDIR at a larger disk, or use fewer --filters."
        ) from error
