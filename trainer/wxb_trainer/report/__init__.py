"""The evaluation report: one HTML file that needs nothing else."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from wxb import pictures
from wxb.features import Encoder
from wxb.files import atomic_write
from wxb.images import from_array, read_image
from wxb.model import Model
from wxb.text import percent
from wxb_trainer.evaluation import Evaluation, Outcomes
from wxb_trainer.record import record_of
from wxb_trainer.report import charts

_MISTAKES = 16


def write_report(
    path: Path, model: Model, data_name: str, outcomes: Outcomes, result: Evaluation
) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["percent"] = percent
    templates.filters["count"] = "{:,}".format
    templates.filters["data_url"] = _data_url
    record = record_of(model)
    page = templates.get_template("report.html").render(
        model=model,
        record=record,
        data_name=data_name,
        result=result,
        charts=charts.for_report(record, result),
        templates=None if isinstance(model.features, Encoder) else pictures.templates(model),
        mistakes=_surest_mistakes(model, outcomes),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _surest_mistakes(model: Model, outcomes: Outcomes) -> list[dict[str, Any]]:
    wrong = np.flatnonzero((outcomes.truths >= 0) & (outcomes.guesses != outcomes.truths))
    return [
        {
            "picture": from_array(read_image(outcomes.images.images[index], model.rule).pixels),
            "filename": outcomes.images.filename(index),
            "truth": model.labels[outcomes.truths[index]],
            "guess": model.labels[outcomes.guesses[index]],
            "confidence": float(outcomes.confidences[index]),
        }
        for index in wrong[np.argsort(-outcomes.confidences[wrong], kind="stable")[:_MISTAKES]]
    ]


def _data_url(image: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(pictures.png(image)).decode()}"
