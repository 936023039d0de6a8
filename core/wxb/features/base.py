"""What every kind of features provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Bytes, Floats, Shape

if TYPE_CHECKING:
    from wxb.graphs import Graph

Arrays = Mapping[str, NDArray[Any]]

_LARGEST = 1e12  # Far above any trained value, and far below what could overflow a score.


class Trace(NamedTuple):
    """One image's x, and where in the image it came from."""

    x: Floats
    spread: Callable[[Floats], NDArray[np.float64]]
    """From a row of W to H×W numbers that add up to its product with x."""


class Gallery(NamedTuple):
    """Small pictures that show what a model has learnt."""

    title: str
    tiles: Floats
    captions: Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Features(ABC):
    """The model file stores `arrays()`: by default the fields, under their own names."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, shape: Shape, arrays: Arrays) -> Self:
        """From a model file's arrays. Raises ValueError or KeyError if they do not fit."""

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """The D numbers that were subtracted to centre x."""

    @cached_property
    def size(self) -> int:
        return len(self.mean)

    @property
    @abstractmethod
    def operations(self) -> int:
        """Roughly how many multiplications encoding one image takes."""

    @abstractmethod
    def encode(self, pixels: Bytes) -> Floats:
        """N×H×W×C pixels to N×D features, centred on the training set's mean."""

    @abstractmethod
    def trace(self, pixels: Bytes) -> Trace:
        """Encode one H×W×C image for an explanation."""

    @abstractmethod
    def gallery(self, weights: Floats, labels: Sequence[str]) -> Gallery:
        """What the whole of W, K×D, has to show."""

    @abstractmethod
    def portrait(self, weights: Floats) -> Floats:
        """One class's row of W as a picture."""

    @abstractmethod
    def write(self, graph: "Graph", pixels: str) -> str:
        """`encode` as ONNX operators."""

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def numbers(arrays: Arrays, key: str, shape: tuple[int | None, ...]) -> Floats:
    """The finite array under `key`, if it has this shape. None stands for any length."""
    array = arrays[key]
    fits = array.ndim == len(shape) and all(
        actual > 0 and wanted in (None, actual)
        for actual, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits or array.dtype.kind != "f":
        wanted = "×".join(str(length or "any") for length in shape)
        raise ValueError(f"{key!r} is {array.dtype} {array.shape}, not float32 {wanted}")
    if not -_LARGEST < float(array.min()) <= float(array.max()) < _LARGEST:
        raise ValueError(f"{key!r} has values that are not finite, or absurdly large")
    return np.ascontiguousarray(array, np.float32)
