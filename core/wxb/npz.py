"""Reading `.npz` files from strangers: sizes are checked before memory is spent."""

import math
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wxb.errors import check_resources

Refusal = Callable[[str], Exception]
"""Makes the caller's own error from a cause such as "it is cut short"."""


class _Unfit(Exception):
    pass


def read_npz(
    file: Path | IO[bytes], max_bytes: int, refuse: Refusal, wanted: Collection[str] | None = None
) -> dict[str, NDArray[Any]]:
    """The `wanted` arrays that the file has, by name. Nothing is ever unpickled."""
    with _opened(file, refuse) as archive:
        named = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        entries = {name: named[name] for name in named if wanted is None or name in wanted}
        size = sum(entry.file_size for entry in entries.values())
        if size > max_bytes:
            raise _Unfit(
                f"it unpacks to {size:,} bytes, and the limit for its size is {max_bytes:,}"
            )
        return {name: _read_array(archive, name, entry) for name, entry in entries.items()}


def array_names(file: Path, refuse: Refusal) -> list[str]:
    with _opened(file, refuse) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


@contextmanager
def _opened(file: Path | IO[bytes], refuse: Refusal) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except _Unfit as error:
        raise refuse(str(error)) from None
    except Exception as error:  # zipfile, zlib and numpy's header parser each have their own.
        check_resources(error)
        raise refuse(f"it is cut short, damaged or not an .npz file ({error})") from error


def _read_array(archive: zipfile.ZipFile, name: str, entry: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(entry) as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        if dtype.hasobject:
            raise _Unfit(f"{name!r} holds pickled Python objects; save plain numbers or strings")
        if math.prod(shape) * max(1, dtype.itemsize) != entry.file_size - stream.tell():
            raise _Unfit(f"{name!r} declares the shape {shape}, which does not fit its size")
        stream.seek(0)
        array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
        return array
