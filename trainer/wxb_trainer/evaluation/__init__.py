"""Measuring a model on labelled images."""

import os
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from wxb.arrays import Floats, Integers
from wxb.errors import DataError
from wxb.locate import load
from wxb.model import Model
from wxb.text import listing
from wxb_trainer import datasets, fingerprints
from wxb_trainer.datasets.parts import Images, Skipped, matched
from wxb_trainer.encoding.stream import decode
from wxb_trainer.optim.losses import Softmax
from wxb_trainer.parallel import each, slices
from wxb_trainer.progress import bar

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
class Verdicts:
    """What the model said of each image. `truths` is −1 for a class that it lacks."""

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
    images = read_held_out(data, model)
    return summarise(model, images, judge(model, images))


def read_held_out(data: datasets.Data, model: Model) -> Images:
    with datasets.open_data(data) as parts:
        return decode([parts[datasets.held_out_part(parts)]()], model.shape, "Reading")


def check_overlap(images: Images, labels: list[str] | tuple[str, ...]) -> None:
    if not len(images.labels):
        cause = (
            f" {images.skipped[0].filename}: {images.skipped[0].error}" if images.skipped else ""
        )
        raise DataError(f"There are no readable images to measure on.{cause}")
    if (matched(images.classes, labels)[images.labels] < 0).all():
        raise DataError(
            f"The data's classes ({listing(images.classes)}) have no name in common with the "
            f"model's ({listing(labels)}). Rename them; an .npz can name them in 'class_names'."
        )


def judge(model: Model, images: Images) -> Verdicts:
    check_overlap(images, model.labels)
    truths = matched(images.classes, model.labels)[images.labels]

    def part(rows: slice) -> tuple[Integers, Integers, Floats, Floats]:
        (scores, winners, probabilities), true = model.answers(images.pixels[rows]), truths[rows]
        own = scores[np.arange(len(true)), true][:, None]
        before = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < true[:, None]))
        confidence = scores - own if probabilities is None else probabilities
        return winners, before.sum(1), confidence.max(1), Softmax()(scores, true)[0]

    pieces = []
    with threadpool_limits(1), bar("Scoring", len(truths)) as progress:
        for piece in each(part, slices(len(truths), 512)):
            pieces.append(piece)
            progress.update(len(piece[0]))
    return Verdicts(truths, *map(np.concatenate, zip(*pieces, strict=True)))


def summarise(model: Model, images: Images, verdicts: Verdicts) -> Evaluation:
    known = verdicts.truths >= 0
    ranks, count = verdicts.ranks[known], int(known.sum())
    matrix = confusion(verdicts.truths[known], verdicts.guesses[known], len(model.labels))
    unknown = zip(*np.unique(images.labels[~known], return_counts=True), strict=True)
    bins = (
        _reliability(verdicts.confidences[known], ranks == 0) if model.has_probabilities else None
    )
    return Evaluation(
        images=count,
        accuracy=float((ranks == 0).mean()),
        baseline=float(matrix.sum(axis=1).max() / count),
        on_training_data=fingerprints.is_mostly_from(
            fingerprints.hashes(images.pixels), model.fingerprint
        ),
        top_k={k: float((ranks < k).mean()) for k in _TOP_K if k < len(model.labels)},
        classes=class_results(model.labels, matrix),
        confusion=matrix.tolist(),
        log_loss=float(verdicts.log_losses[known].mean(dtype=float)) if bins else None,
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
