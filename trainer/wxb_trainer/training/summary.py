"""What a training run reports."""

from dataclasses import dataclass

from msgspec import Struct

from wxb.model import Model
from wxb_trainer.datasets.parts import Skipped
from wxb_trainer.evaluation import ClassResult, Evaluation
from wxb_trainer.record import Trial


class Validation(Struct, frozen=True):
    """The chosen λ on the images that were held out to choose it."""

    method: str
    images: int
    accuracy: float
    baseline: float
    classes: list[ClassResult]


class Summary(Struct, frozen=True, kw_only=True):
    images: int
    classes: dict[str, int]
    skipped: list[Skipped]
    loss: str
    reg: float
    search: list[Trial]
    objective: float
    iterations: int
    converged: bool
    training_accuracy: float
    validation: Validation | None
    not_validated: list[str]
    """Classes with too few distinct pictures to hold one out."""
    test: Evaluation | None


@dataclass(frozen=True)
class Training:
    model: Model
    summary: Summary
