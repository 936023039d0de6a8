"""What a training run reports."""

from dataclasses import dataclass
from typing import Any

import msgspec

from wxb.model import Model
from wxb_trainer.datasets.parts import Skipped
from wxb_trainer.evaluation.figures import Evaluation
from wxb_trainer.record import Record


class Validation(Evaluation, frozen=True, kw_only=True, omit_defaults=True):
    """The chosen λ on the images that were held out to choose it."""

    method: str
    suspects: int
    """Images whose own label the model finds very unlikely."""


class Summary(Record, kw_only=True):
    """The record that the model file keeps, and the details that it does not."""

    loss: str
    reg_given: bool
    layout: list[str]
    """Where the labels came from, and what was not used."""
    classes: dict[str, int]
    distinct: int
    """The number of groups: pictures, each with its copies."""
    conflicts: list[list[str]]
    """The files of each picture that stands under more than one label."""
    blank: list[str]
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

    @property
    def is_audit_worthwhile(self) -> bool:
        """A weak model doubts many right labels, so only a good one's doubts count."""
        held_out = self.validation
        doubts = (
            held_out
            and held_out.accuracy > 0.7
            and held_out.suspects >= max(3, held_out.images / 100)
        )
        return bool(self.conflicts or self.blank or doubts)

    def as_json(self) -> dict[str, Any]:
        derived = "images", "iterations", "objective", "not_validated"
        return {**msgspec.to_builtins(self), **{name: getattr(self, name) for name in derived}}

    def as_record(self) -> dict[str, Any]:
        """What goes into the model file. That includes the bare accuracies."""
        test = None if self.test and self.test.on_training_data else self.test
        parts = {"validation": self.validation, "test": test}
        measured = {part: figures for part, figures in parts.items() if figures}
        accuracy = {part: figures.accuracy for part, figures in measured.items()}
        return msgspec.to_builtins(  # type: ignore[no-any-return]
            {name: getattr(self, name) for name in Record.__struct_fields__}
            | {"accuracy": {"training": self.training_accuracy} | accuracy}
            | {"interval": {part: figures.interval for part, figures in measured.items()}}
        )


@dataclass(frozen=True)
class Training:
    model: Model
    summary: Summary
