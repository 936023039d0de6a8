"""Whether to trust an answer: the three measures of an image, and the thresholds on them."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, get_args

import numpy as np
from msgspec import Meta, Struct

from wxb.arrays import Bytes, Floats, Integers, Shape, times
from wxb.results import Verdict

if TYPE_CHECKING:
    from wxb.graphs import Graph

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
SURE, AMBIGUOUS, UNFAMILIAR = range(3)
_TINY = np.array(1e-12, np.float32)


class Decision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Thresholds from held-out images. A model file that decides in another way is refused."""

    method: Literal["thresholds"] = "thresholds"
    max_error: Annotated[float, Meta(gt=0, lt=1)]
    least_confidence: float | None
    """Below this an answer is ambiguous. With None, every answer is."""
    least_likeness: float
    least_smoothness: float
    """Below either of these, the image is unfamiliar."""

    def verdicts(self, confidence: Floats, likeness: Floats, smoothness: Floats) -> Integers:
        """Places in VERDICTS."""
        least = np.inf if self.least_confidence is None else self.least_confidence
        places = [  # For the few images of a request, a loop takes a third of numpy's time.
            UNFAMILIAR
            if like < self.least_likeness or smooth < self.least_smoothness
            else (AMBIGUOUS if confident < least else SURE)
            for confident, like, smooth in zip(
                confidence.tolist(), likeness.tolist(), smoothness.tolist(), strict=True
            )
        ]
        return np.array(places, np.intp)

    def write(self, graph: "Graph", confidence: str, likeness: str, smoothness: str) -> str:
        unlike, rough = (
            graph("Less", likeness, self.least_likeness),
            graph("Less", smoothness, self.least_smoothness),
        )
        least = np.inf if self.least_confidence is None else self.least_confidence
        familiar = graph("Where", graph("Less", confidence, least), AMBIGUOUS, SURE)
        return graph("Where", graph("Or", unlike, rough), UNFAMILIAR, familiar)


def confidence(scores: Floats, probabilities: Floats | None) -> Floats:
    """The winner's probability. For an SVM, its lead over the second class."""
    if probabilities is not None:
        return np.asarray(np.maximum.reduce(probabilities, axis=1))
    best = np.partition(scores, -2, axis=1)
    return np.asarray(best[:, -1] - best[:, -2])


class Subspace(NamedTuple):
    """Where the training images' uncentred features lie, once multiplied by `scale`."""

    step: int
    """Only one in so many features is looked at."""
    scale: Floats
    basis: Floats
    """Orthonormal rows."""

    def likeness(self, features: Floats) -> Floats:
        """From 0 to 1: the cosine to the subspace, given just the features that are looked at."""
        scaled = features * self.scale
        along = times(scaled, self.basis)
        cosines: Floats = np.sqrt(np.vecdot(along, along) / (np.vecdot(scaled, scaled) + _TINY))
        return cosines

    def write(self, graph: "Graph", features: str) -> str:
        some = graph("Slice", features, [0], [self.step * len(self.scale)], [1], [self.step])
        scaled = graph("Mul", some, self.scale)
        along = graph("ReduceSumSquare", graph("MatMul", scaled, self.basis.T), [1], keepdims=0)
        whole = graph("ReduceSumSquare", scaled, [1], keepdims=0)
        return graph("Sqrt", graph("Div", along, graph("Add", whole, float(_TINY))))


def smoothness(pixels: Bytes) -> Floats:
    """How each pixel goes with the one below it: near 1 for a photo, 0 for noise, −1 for a blank.

    Features alone do not tell these apart: to a linear model a black frame is just very dark.
    """
    count, height, width, channels = pixels.shape
    values = pixels[..., channels // 2].astype(np.float32).reshape(count, height * width)
    averaging, size = _constants(height * width)
    values -= np.matvec(averaging, values)
    together = np.vecdot(values[:, width:], values[:, :-width])
    ratio: Floats = (together - size) / (np.vecdot(values, values) + size)
    return ratio


@cache
def _constants(size: int) -> tuple[Floats, Floats]:
    """On one small image, `mean` and Python's own numbers cost more than the arithmetic."""
    return np.full((1, size), 1 / size, np.float32), np.array(size, np.float32)


def write_confidence(graph: "Graph", scores: str, probabilities: str | None) -> str:
    if probabilities:
        return graph("ReduceMax", probabilities, [1], keepdims=0)
    return graph("MatMul", graph.several(2, "TopK", scores, [2])[0], [1.0, -1.0])


def write_smoothness(graph: "Graph", pixels: str, shape: Shape) -> str:
    height, width, channels = shape
    size = height * width
    values = graph("Flatten", graph.floats(graph("Gather", pixels, channels // 2, axis=3)))
    values = graph("Sub", values, graph("ReduceMean", values, [1]))
    lower, upper = (
        graph("Slice", values, [start], [end], [1])
        for start, end in ((width, size), (0, size - width))
    )
    together = graph("ReduceSum", graph("Mul", lower, upper), [1], keepdims=0)
    whole = graph("ReduceSumSquare", values, [1], keepdims=0)
    return graph("Div", graph("Sub", together, float(size)), graph("Add", whole, float(size)))
