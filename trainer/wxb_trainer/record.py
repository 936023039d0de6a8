"""What training leaves in a model's `meta`. With no time or path, one run gives one file."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from wxb.model import Model


class Trial(Struct, frozen=True, omit_defaults=True):
    """One λ, with its held-out accuracy and loss."""

    reg: Annotated[float, Meta(gt=0)]
    accuracy: float
    loss: float
    rough: bool = False
    """The fit was cut short, so the figures rank λ and are no measure of the model."""


class Source(Struct, frozen=True):
    name: str
    images: int
    mirror: bool
    balance: bool
    seed: int


class Record(Struct, kw_only=True):
    reg: float | None = None
    delta: float | None = None
    temperature: float = 1.0
    """The fitted [W b] was divided by this, to make the probabilities honest."""
    trained_on: Source | None = None
    converged: bool = True
    search: list[Trial] = field(default_factory=list)
    curve: list[tuple[int, float]] = field(default_factory=list)
    """(iteration, objective) in the final fit."""


class StoredRecord(Record, kw_only=True):
    accuracy: dict[str, float] = field(default_factory=dict)
    """On "training", "validation" and "test" images, as far as they were measured."""
    interval: dict[str, tuple[float, float]] = field(default_factory=dict)


def record_of(model: Model) -> StoredRecord:
    """The format leaves these keys open, so a file from another writer may have no record."""
    try:
        return msgspec.convert(model.record, StoredRecord)
    except msgspec.ValidationError:
        return StoredRecord()
