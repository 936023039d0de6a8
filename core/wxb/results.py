"""What a model answers: the same types from Python, as JSON over HTTP, and back in the client."""

from typing import Any, Literal

from msgspec import Struct

Verdict = Literal["sure", "ambiguous", "unfamiliar"]


class ClassScore(Struct, frozen=True, omit_defaults=True, gc=False):
    """One class's score. Only a softmax model has probabilities."""

    label: str
    score: float
    probability: float | None = None


class Prediction(Struct, omit_defaults=True, kw_only=True, gc=False):
    """The winning label, and the classes with the best first."""

    model: str | None = None
    version: str | None = None
    filename: str | None = None
    label: str
    verdict: Verdict | None = None
    """Only a model with thresholds gives one."""
    classes: list[ClassScore]
    resized_from: tuple[int, int] | None = None


class Failure(Struct, omit_defaults=True, kw_only=True, gc=False):
    """An error: a whole answer, or one image's place in a batch."""

    filename: str | None = None
    error: str
    code: str


class Explanation(Struct, omit_defaults=True):
    """The H×W contributions and the bias add up to the class's score."""

    model: str
    version: str
    label: str
    score: float
    bias: float
    contributions: list[list[float]]


class ModelInfo(Struct):
    """A model's description. `meta` is the file's own."""

    name: str
    version: str
    labels: list[str]
    shape: tuple[int, int, int]
    loss: str
    features: str
    meta: dict[str, Any]
