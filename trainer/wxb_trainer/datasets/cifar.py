"""CIFAR-10's official batches, in their binary and their Python form."""

import io
import pickle
import pickletools
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wxb.arrays import Bytes
from wxb.errors import DataError, check_resources
from wxb_trainer.datasets.arrays import from_arrays
from wxb_trainer.datasets.parts import Listing, Parts

_IMAGE_BYTES = 3 * 32 * 32


def read(folder: Path) -> Parts:
    """The parts that `folder` holds; none if it has no batches."""
    for suffix in ".bin", "":
        batches = {
            "train": sorted(folder.glob(f"data_batch_[0-9]{suffix}")),
            "test": sorted(folder.glob(f"test_batch{suffix}")),
        }
        found = {part: files for part, files in batches.items() if files and files[0].is_file()}
        if found:
            return {part: partial(_listing, files) for part, files in found.items()}
    return {}


def _listing(files: list[Path]) -> Listing:
    binary = files[0].suffix == ".bin"
    file = files[0].with_name("batches.meta.txt" if binary else "batches.meta")
    planes, labels = [], []
    try:
        names = file.read_bytes().split() if binary else _unpickled(file)["label_names"]
        class_names = np.array(names, bytes)
        for file in files:
            rows, numbers = _binary_batch(file) if binary else _python_batch(file)
            planes.append(rows.reshape(len(numbers), 3, 32, 32).transpose(0, 2, 3, 1))
            labels.append(np.array(numbers, np.int64))
    except Exception as error:  # A pickle's opcodes can fail in any way.
        check_resources(error)
        message = f"{file.name} is missing, damaged or not CIFAR-10's ({error}). Download it again."
        raise DataError(message) from error
    return from_arrays(np.concatenate(planes), np.concatenate(labels), class_names)


def _binary_batch(file: Path) -> tuple[Bytes, Any]:
    records = np.fromfile(file, np.uint8).reshape(-1, 1 + _IMAGE_BYTES)
    return records[:, 1:], records[:, 0]


def _python_batch(file: Path) -> tuple[Bytes, Any]:
    batch = _unpickled(file)
    _, shape, _, column_major, data = batch["data"].state
    return np.frombuffer(data, np.uint8).reshape(shape, order="F" if column_major else "C"), batch[
        "labels"
    ]


class _Inert:
    """Stands in for numpy's array and dtype, and only keeps what the pickle says of them."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _DataOnly(pickle.Unpickler):
    """Imports nothing, so that no code named in the file can run."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return type(name, (_Inert,), {})
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _unpickled(file: Path) -> dict[str, Any]:
    data = file.read_bytes()
    # A dry read checks each declared length, which the unpickler would allocate unchecked.
    for operation, argument, _ in pickletools.genops(data):
        if "PUT" in operation.name and isinstance(argument, int) and argument > len(data):
            raise pickle.UnpicklingError("it declares more objects than it has bytes")
    content = _DataOnly(io.BytesIO(data), encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: content[key] for key in content}
