"""Measuring a model on labelled images."""

import os
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from wxb.arrays import Floats, Integers
from wxb.errors import DataError as DataError
from wxb.locate import load
from wxb.model import Model
from wxb.text import listing as listing
from wxb_trainer import datasets, fingerprints
from wxb_trainer.datasets.checks import check_overlap
from wxb_trainer.datasets.parts import Listing, Skipped, matched
from wxb_trainer.encoding import stream
from wxb_trainer.encoding.recipes import encoding_of
from wxb_trainer.fingerprints import Marks
from wxb_trainer.optim.losses import Softmax
from wxb_trainer.parallel import each as each
from wxb_trainer.parallel import slices as slices
from wxb_trainer.progress import bar as bar

_BINS = 15
_TOP_K = 1, 2, 3, 5


class ClassResult(Struct, frozen=True):
    label: str
    images: int
    precision: float | None
    """None if the class was never predicted."""
    recall: float | None
    """None if it has no images."""


class Bin(Struct, frozen=True):
    """The images whose winning probability fell in one of 15 equal ranges."""

    images: int
    confidence: float
    accuracy: float


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    images: int
    accuracy: float
    baseline: float
    """The accuracy of always guessing the largest class."""
    on_training_data: bool
    top_k: dict[int, float]
    classes: list[ClassResult]
    confusion: list[list[int]]
    """A row for each true class and a column for each predicted one, in the model's order."""
    log_loss: float | None = None
    calibration_error: float | None = None
    reliability: list[Bin] | None = None
    unknown_classes: dict[str, int]
    """Classes that the model lacks, with their image counts. No figure includes them."""
    skipped: list[Skipped]

    def commonest_mistakes(self, most: int = 15) -> list[tuple[str, str, int]]:
        """(true class, predicted class, images), for when the matrix is too large to read."""
        wrong = np.array(self.confusion)
        np.fill_diagonal(wrong, 0)
        cells = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:most], wrong.shape)
        return [
            (self.classes[true].label, self.classes[said].label, int(wrong[true, said]))
            for true, said in zip(*cells, strict=True)
            if wrong[true, said]
        ]


@dataclass(frozen=True)
class Outcomes:
    """What the model said of each readable image. `truths` is −1 for a class that it lacks."""

    images: Listing
    marks: Marks
    truths: Integers
    guesses: Integers
    ranks: Integers
    """How many classes came before the true one."""
    confidences: Floats
    """The winner's probability; for an SVM, its lead over the true class."""
    log_losses: Floats


def evaluate(model: Model | str | os.PathLike[str], data: datasets.Data) -> Evaluation:
    """Measure a model on `data`: on its test part, if it has one."""
    model = model if isinstance(model, Model) else load(model)
    with datasets.open_data(data) as parts:
        return summarise(model, judge(model, parts[datasets.held_out_part(parts)]()))


def judge(model: Model, images: Listing) -> Outcomes:
    check_overlap(images, model.labels)
    places, pieces = matched(images.classes, model.labels), []

    def keep(x: Floats, labels: Integers) -> None:
        (scores, winners, probabilities), true = model.answers_for(x), places[labels]
        own = scores[np.arange(len(true)), true][:, None]
        before = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < true[:, None]))
        confidence = scores - own if probabilities is None else probabilities
        pieces.append((true, winners, before.sum(1), confidence.max(1), Softmax()(scores, true)[0]))

    with threadpool_limits(1):
        images, marks = stream.read(images, encoding_of(model), "Scoring", keep)
    check_overlap(images, model.labels)
    return Outcomes(images, marks, *map(np.concatenate, zip(*pieces, strict=True)))


def summarise(model: Model, outcomes: Outcomes) -> Evaluation:
    images = outcomes.images
    known = outcomes.truths >= 0
    ranks, count = outcomes.ranks[known], int(known.sum())
    matrix = confusion(outcomes.truths[known], outcomes.guesses[known], len(model.labels))
    unknown = zip(*np.unique(images.labels[~known], return_counts=True), strict=True)
    bins = (
        _reliability(outcomes.confidences[known], ranks == 0) if model.has_probabilities else None
    )
    return Evaluation(
        images=count,
        accuracy=float((ranks == 0).mean()),
        baseline=float(matrix.sum(axis=1).max() / count),
        on_training_data=fingerprints.is_mostly_from(outcomes.marks["hash"], model.fingerprint),
        top_k={k: float((ranks < k).mean()) for k in _TOP_K if k < len(model.labels)},
        classes=class_results(model.labels, matrix),
        confusion=matrix.tolist(),
        log_loss=float(outcomes.log_losses[known].mean(dtype=float)) if bins else None,
        calibration_error=sum(b.images * abs(b.confidence - b.accuracy) for b in bins) / count
        if bins
        else None,
        reliability=bins,
        unknown_classes={images.classes[label]: int(number) for label, number in unknown},
        skipped=images.skipped,
    )


def confusion(truths: Integers, guesses: Integers, classes: int) -> Integers:
    return np.bincount(truths * classes + guesses, minlength=classes**2).reshape(classes, classes)


def class_results(labels: list[str] | tuple[str, ...], matrix: Integers) -> list[ClassResult]:
    counts = matrix.diagonal().tolist(), matrix.sum(axis=1).tolist(), matrix.sum(axis=0).tolist()
    return [
        ClassResult(
            label, actual, right / said if said else None, right / actual if actual else None
        )
        for label, right, actual, said in zip(labels, *counts, strict=True)
    ]


def _reliability(confidences: Floats, correct: Integers) -> list[Bin]:
    bins = np.minimum((confidences * _BINS).astype(int), _BINS - 1)
    return [
        Bin(
            int(inside.sum()),
            float(confidences[inside].mean(dtype=float)),
            float(correct[inside].mean()),
        )
        for inside in (bins == index for index in np.unique(bins))
    ]
