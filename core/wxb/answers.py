"""From scores to answers. Predictions, tensors and evaluation are all read off these."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wxb.arrays import Floats, Integers
from wxb.header import Header
from wxb.verdicts import confidence


class Looks(NamedTuple):
    """How much N images are like the training ones, whatever their classes."""

    likeness: Floats
    smoothness: Floats


class Answers(NamedTuple):
    """What a model says of N images and K classes."""

    scores: Floats
    """N×K."""
    winners: Integers
    """N classes. A tie goes to the first."""
    probabilities: Floats | None
    """N×K. An SVM's scores rank the classes, but give no probabilities."""
    verdicts: Integers | None
    """N places in VERDICTS, if the model has thresholds."""

    def only(self, images: slice) -> "Answers":
        return Answers._make(None if values is None else values[images] for values in self)

    def ranking(self, top_k: int | None = None) -> Integers:
        """Each image's classes, the best first."""
        if top_k == 1:
            return self.winners[:, None]
        return (-self.scores).argsort(kind="stable")[:, :top_k]


def answer(scores: Floats, header: Header, looks: Looks | None = None) -> Answers:
    probabilities = softmax(scores) if header.loss == "softmax" else None
    verdicts = None
    if header.decision and looks:
        verdicts = header.decision.verdicts(confidence(scores, probabilities), *looks)
    return Answers(scores, scores.argmax(axis=1), probabilities, verdicts)


def joined(parts: Sequence[Answers]) -> Answers:
    if len(parts) == 1:
        return parts[0]
    fields = zip(*parts, strict=True)
    return Answers._make(None if each[0] is None else np.concatenate(each) for each in fields)


def softmax(scores: Floats) -> Floats:
    """Probabilities along the last axis. Subtracting the largest score prevents overflow."""
    exponentials: Floats = np.exp(scores - np.maximum.reduce(scores, axis=-1, keepdims=True))
    exponentials /= np.add.reduce(exponentials, axis=-1, keepdims=True)
    return exponentials
