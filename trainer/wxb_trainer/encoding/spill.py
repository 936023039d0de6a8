"""Room for N×D numbers: in memory if they are few, else in a temporary file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Integers
from wxb.errors import WxbError
from wxb_trainer.encoding.budget import rows_fit_in_memory


class MemoryRows:
    def __init__(self, most: int, width: int, dtype: type[np.generic]) -> None:
        self._room, self.shape = np.empty((most, width), dtype), (0, width)

    def append(self, block: NDArray[Any]) -> None:
        (count, width), block = self.shape, block.reshape(-1, self.shape[1])
        self._room[count : count + len(block)] = block
        self.shape = count + len(block), width

    def __getitem__(self, index: slice | tuple[Integers, slice], /) -> NDArray[Any]:
        return self._room[index]


class DiskRows:
    """Read on demand, and not mapped: a mapping counts as our memory, and dies on a full disk."""

    def __init__(self, file: IO[bytes], width: int, dtype: type[np.generic]) -> None:
        self._file, self._dtype, self.shape = file, dtype, (0, width)
        self._row_bytes = width * np.dtype(dtype).itemsize

    def append(self, block: NDArray[Any]) -> None:
        try:
            self._file.write(block.tobytes())
            self._file.flush()
        except OSError as error:
            raise WxbError(
                f"Cannot keep the encoded images in {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR at a larger disk, or use fewer --filters or a smaller --size."
            ) from error
        self.shape = self._file.tell() // self._row_bytes, self.shape[1]

    def __getitem__(self, index: slice | tuple[Integers, slice], /) -> NDArray[Any]:
        width = self.shape[1]
        if isinstance(index, slice):
            return self._read(index.start * width, index.stop * width).reshape(-1, width)
        start, stop, step = index[1].indices(width)
        return np.array(
            [self._read(at + start, at + stop)[::step] for at in (index[0] * width).tolist()]
        )

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        size = np.dtype(self._dtype).itemsize
        return np.frombuffer(
            os.pread(self._file.fileno(), (stop - start) * size, start * size), self._dtype
        )


@contextmanager
def room_for(most: int, width: int, dtype: type[np.generic]) -> Iterator[MemoryRows | DiskRows]:
    if rows_fit_in_memory(most * width * np.dtype(dtype).itemsize):
        yield MemoryRows(most, width, dtype)
    else:
        with tempfile.TemporaryFile(prefix="wxb-") as file:
            yield DiskRows(file, width, dtype)
