"""What a model says of each labelled image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from wxb.answers import Answers
from wxb.arrays import Floats, Integers, Mask
from wxb.model import Model
from wxb.verdicts import confidence
from wxb_trainer.copies.fingerprints import recognise
from wxb_trainer.copies.marks import Marks
from wxb_trainer.datasets.checks import check_overlap
from wxb_trainer.datasets.names import group_names
from wxb_trainer.datasets.parts import Listing, matched
from wxb_trainer.encoding import stream
from wxb_trainer.encoding.recipes import encoding_of
from wxb_trainer.optim.losses import Softmax


class Judged(NamedTuple):
    """One number for each image."""

    truths: Integers
    """−1 for a class that the model lacks."""
    guesses: Integers
    ranks: Integers
    """How many classes came before the true one."""
    confidences: Floats
    log_losses: Floats
    verdicts: Integers
    """−1 if the model has no thresholds."""

    @property
    def right(self) -> Mask:
        return np.asarray(self.truths == self.guesses)

    def only(self, chosen: Mask) -> "Judged":
        return Judged._make(values[chosen] for values in self)


@dataclass(frozen=True)
class Outcomes:
    images: Listing
    """Those that could be read."""
    seen: Mask
    groups: Integers
    judged: Judged

    @property
    def measured(self) -> Mask:
        """The unseen images of the model's classes or, if there are none, the seen ones."""
        known: Mask = self.judged.truths >= 0
        return known & ~self.seen if (known & ~self.seen).any() else known


def judge(model: Model, images: Listing, group: str | None = None) -> Outcomes:
    check_overlap(images, model.labels)
    places, pieces = matched(images.classes, model.labels), []

    def keep(x: Floats, labels: Integers, marks: Marks) -> None:
        pieces.append(judged(model.answers_for(x, marks["smoothness"]), places[labels]))

    with threadpool_limits(1):
        images, marks = stream.read(images, encoding_of(model), "Scoring", keep)
        check_overlap(images, model.labels)
        names = group_names(images, group)
        seen, groups = recognise(model.fingerprint, marks, places[images.labels], names)
    return Outcomes(images, seen, groups, Judged(*map(np.concatenate, zip(*pieces, strict=True))))


def judged(answers: Answers, truths: Integers) -> Judged:
    scores, winners, probabilities, verdicts = answers
    own = scores[np.arange(len(truths)), truths][:, None]
    before = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < truths[:, None]))
    return Judged(
        truths,
        winners,
        before.sum(axis=1),
        confidence(scores, probabilities),
        Softmax()(scores, truths)[0],
        np.full(len(truths), -1) if verdicts is None else verdicts,
    )
