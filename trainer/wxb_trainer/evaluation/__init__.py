"""Measuring a model on labelled images."""

import os
from typing import Any

from msgspec import structs

from wxb.locate import load
from wxb.model import Model
from wxb_trainer import datasets
from wxb_trainer.evaluation.comparison import compare
from wxb_trainer.evaluation.figures import Evaluation, summarise
from wxb_trainer.evaluation.outcomes import Outcomes, judge
from wxb_trainer.options import Labelling

__all__ = ["Evaluation", "evaluate", "measure"]

ModelLike = Model | str | os.PathLike[str]


def evaluate(
    model: ModelLike, data: datasets.Data, *, against: ModelLike | None = None, **labelling: Any
) -> Evaluation:
    """Measure a model on `data`: on its test part, if it has one.

    `against` names an older model to compare with. `labelling` may be label_column, label_from and
    group, as for `train`.
    """
    chosen = Labelling(**labelling)
    new, old = (load(m) if isinstance(m, str | os.PathLike) else m for m in (model, against))
    assert new is not None
    with datasets.open_data(data, chosen) as parts:
        return measure(new, old, parts, chosen)[0]


def measure(
    model: Model, against: Model | None, parts: datasets.Parts, labelling: Labelling
) -> tuple[Evaluation, Outcomes]:
    images = datasets.take(parts, datasets.held_out_part(parts), labelling)
    ours = judge(model, images, labelling.group)
    if against is None:
        return summarise(model, ours), ours
    theirs = judge(against, ours.images, labelling.group)
    if len(theirs.seen) < len(ours.seen):  # A file that only one model's rule can read.
        ours = judge(model, theirs.images, labelling.group)
    comparison = compare(model, against, ours, theirs)
    return structs.replace(summarise(model, ours), against=comparison), ours
