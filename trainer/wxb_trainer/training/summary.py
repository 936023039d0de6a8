"""What a training run reports."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from wxb.model import Model
from wxb_trainer.datasets.parts import Skipped
from wxb_trainer.evaluation import ClassResult, Evaluation
from wxb_trainer.record import Record


class Validation(Struct, frozen=True):
    """The chosen λ on the images that were held out to choose it."""

    method: str
    images: int
    accuracy: float
    baseline: float
    classes: list[ClassResult]


class Summary(Record, kw_only=True):
    """The record that the model file keeps, and the details that it does not."""

    loss: str
    reg_given: bool
    classes: dict[str, int]
    skipped: list[Skipped]
    training_accuracy: float
    validation: Validation | None
    test: Evaluation | None = None

    @property
    def images(self) -> int:
        return sum(self.classes.values())

    @property
    def iterations(self) -> int:
        return self.curve[-1][0]

    @property
    def objective(self) -> float:
        return self.curve[-1][1]

    @property
    def not_validated(self) -> list[str]:
        """Classes with too few distinct pictures to hold one out."""
        held_out = self.validation.classes if self.validation else []
        validated = {result.label for result in held_out if result.images}
        return [name for name in self.classes if name not in validated and not self.reg_given]

    def as_json(self) -> dict[str, Any]:
        derived = "images", "iterations", "objective", "not_validated"
        return {**msgspec.to_builtins(self), **{name: getattr(self, name) for name in derived}}

    def as_record(self) -> dict[str, Any]:
        """What goes into the model file. That includes the bare accuracies."""
        accuracy = {"training": self.training_accuracy}
        if self.validation:
            accuracy["validation"] = self.validation.accuracy
        if self.test and not self.test.on_training_data:
            accuracy["test"] = self.test.accuracy
        kept = {name: getattr(self, name) for name in Record.__struct_fields__}
        return {**msgspec.to_builtins(kept), "accuracy": accuracy}


@dataclass(frozen=True)
class Training:
    model: Model
    summary: Summary
