"""What the evaluation's report shows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from wxb import pictures
from wxb.features import Patches, Pixels
from wxb.model import Model
from wxb.verdicts import VERDICTS
from wxb_trainer.evaluation.figures import Evaluation
from wxb_trainer.evaluation.outcomes import Outcomes
from wxb_trainer.record import record_of
from wxb_trainer.report import charts
from wxb_trainer.report.page import thumbnail, write_page

_PICTURED_MISTAKES, _PICTURED_TEMPLATES = 24, 120


class Mistake(NamedTuple):
    filename: str
    truth: str
    guess: str
    confidence: float
    verdict: str | None
    picture: str | None


def write_report(
    path: Path,
    model: Model,
    data_name: str,
    part: str | None,
    outcomes: Outcomes,
    result: Evaluation,
) -> None:
    """`part` is None if the data has no parts."""
    record, side = record_of(model), max(model.shape[:2])
    drawn = model.labels[:_PICTURED_TEMPLATES] if isinstance(model.features, Pixels) else ()
    write_page(
        path,
        "evaluation.html",
        model=model,
        record=record,
        data_name=data_name,
        part=part,
        source=outcomes.images.layout[0],
        result=result,
        answer_charts=charts.of_answers(result, outcomes.judged.only(outcomes.measured)),
        training_charts=charts.of_training(record),
        templates={label: pictures.template(model, label, min(side, 96)) for label in drawn},
        filters=pictures.templates(model) if isinstance(model.features, Patches) else None,
        mistakes=_mistakes(model, outcomes),
    )


def _mistakes(model: Model, outcomes: Outcomes) -> list[Mistake]:
    """The most confident first."""
    judged, images = outcomes.judged, outcomes.images
    wrong = np.flatnonzero((judged.truths >= 0) & ~judged.right)
    return [
        Mistake(
            images.filename(index),
            model.labels[judged.truths[index]],
            model.labels[judged.guesses[index]],
            float(judged.confidences[index]),
            VERDICTS[judged.verdicts[index]] if model.header.decision else None,
            thumbnail(images, index, model.rule) if place < _PICTURED_MISTAKES else None,
        )
        for place, index in enumerate(wrong[np.argsort(-judged.confidences[wrong], kind="stable")])
    ]
