"""The figures that sum up a model's outcomes."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from wxb.arrays import Floats, Integers, Mask
from wxb.model import Model
from wxb.verdicts import SURE, VERDICTS
from wxb_trainer.datasets.parts import Skipped
from wxb_trainer.evaluation.comparison import Comparison
from wxb_trainer.evaluation.outcomes import Judged, Outcomes
from wxb_trainer.evaluation.statistics import interval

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


class VerdictResult(Struct, frozen=True):
    images: int
    share: float
    error: float | None
    """The share of them that are wrong, if there are any."""


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Unless it says otherwise, a figure is of the unseen images of classes that the model has."""

    images: int
    groups: int
    accuracy: float
    interval: tuple[float, float]
    seen: int
    """Copies of training images, which were left out."""
    accuracy_all: float
    """With those copies, as published figures have them."""
    on_training_data: bool
    """Every image was seen, so none was left out."""
    unknown_classes: dict[str, int]
    """Classes that the model lacks, with their image counts."""
    accuracy_with_unknown: float | None = None
    """With the images of those classes, which are all wrong."""
    baseline: float
    """The accuracy of always guessing the largest class."""
    top_k: dict[int, float]
    verdicts: dict[str, VerdictResult] | None = None
    classes: list[ClassResult]
    confusion: list[list[int]]
    """A row for each true class and a column for each predicted one, in the model's order."""
    log_loss: float | None = None
    calibration_error: float | None = None
    reliability: list[Bin] | None = None
    skipped: list[Skipped]
    against: Comparison | None = None

    @property
    def sure(self) -> VerdictResult | None:
        return self.verdicts[VERDICTS[SURE]] if self.verdicts else None

    def weakest(self, most: int) -> list[tuple[ClassResult, str, int]]:
        """The classes of lowest recall, with what each is most often taken for, and how often."""
        missed = [
            (each.recall, k)
            for k, each in enumerate(self.classes)
            if (each.recall or 0) < 1 and each.images
        ]
        rows = []
        for _, k in sorted(missed)[:most]:
            counts = np.where(np.arange(len(self.classes)) == k, 0, self.confusion[k])
            rows.append((self.classes[k], self.classes[counts.argmax()].label, int(counts.max())))
        return rows


def summarise(model: Model, outcomes: Outcomes, cross_validated: bool = False) -> Evaluation:
    images, known, measured = outcomes.images, outcomes.judged.truths >= 0, outcomes.measured
    judged, groups, count = (
        outcomes.judged.only(measured),
        outcomes.groups[measured],
        int(measured.sum()),
    )
    size, accuracy = len(model.labels), float(judged.right.mean())
    matrix = np.bincount(judged.truths * size + judged.guesses, minlength=size**2).reshape(
        size, size
    )
    unknown = zip(*np.unique(images.labels[~known], return_counts=True), strict=True)
    bins = _reliability(judged.confidences, judged.right) if model.has_probabilities else None
    return Evaluation(
        images=count,
        groups=len(np.unique(groups)),
        accuracy=accuracy,
        interval=interval(accuracy, groups, cross_validated),
        seen=int((known & outcomes.seen).sum()),
        accuracy_all=float(outcomes.judged.right[known].mean()),
        on_training_data=bool(outcomes.seen[measured].any()),
        unknown_classes={images.classes[label]: int(number) for label, number in unknown},
        accuracy_with_unknown=None
        if known.all()
        else float(outcomes.judged.right[measured | ~known].mean()),
        baseline=float(matrix.sum(axis=1).max() / count),
        top_k={k: float((judged.ranks < k).mean()) for k in _TOP_K if k < size},
        verdicts=_by_verdict(judged) if model.header.decision else None,
        classes=_by_class(model.labels, matrix),
        confusion=matrix.tolist(),
        log_loss=float(judged.log_losses.mean(dtype=float)) if bins else None,
        calibration_error=sum(b.images * abs(b.confidence - b.accuracy) for b in bins) / count
        if bins
        else None,
        reliability=bins,
        skipped=images.skipped,
    )


def _by_verdict(judged: Judged) -> dict[str, VerdictResult]:
    given = (judged.verdicts == place for place in range(len(VERDICTS)))
    return {
        name: VerdictResult(
            int(these.sum()),
            float(these.mean()),
            float((~judged.right[these]).mean()) if these.any() else None,
        )
        for name, these in zip(VERDICTS, given, strict=True)
    }


def _by_class(labels: Sequence[str], matrix: Integers) -> list[ClassResult]:
    counts = matrix.diagonal().tolist(), matrix.sum(axis=1).tolist(), matrix.sum(axis=0).tolist()
    return [
        ClassResult(
            label, actual, right / said if said else None, right / actual if actual else None
        )
        for label, right, actual, said in zip(labels, *counts, strict=True)
    ]


def _reliability(confidences: Floats, right: Mask) -> list[Bin]:
    bins = np.minimum((confidences * _BINS).astype(int), _BINS - 1)
    return [
        Bin(
            int(inside.sum()),
            float(confidences[inside].mean(dtype=float)),
            float(right[inside].mean()),
        )
        for inside in (bins == index for index in np.unique(bins))
    ]
