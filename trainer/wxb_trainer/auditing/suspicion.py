"""What models that never saw an image make of it, and of its label."""

from typing import NamedTuple

import numpy as np

from wxb.answers import softmax
from wxb.arrays import Floats, Integers, Mask
from wxb_trainer.encoding import Encoded
from wxb_trainer.options import Options
from wxb_trainer.training import splits, thresholds
from wxb_trainer.training.held_out import held_out_scores
from wxb_trainer.training.problem import Problem, posed
from wxb_trainer.training.search import search

_REPEATS, _REPEATED_UP_TO = 3, 5000
_FENCE = 2  # In interquartile ranges, as in a box plot.


class Suspicion(NamedTuple):
    is_held_out: Mask
    """The only picture of its class is not, and so is never doubted."""
    guesses: Integers
    probabilities: Floats
    """Of the given labels."""
    is_outlier: Mask
    accuracy: float | None


def suspicion(encoded: Encoded, kind: str, groups: Integers, options: Options) -> Suspicion:
    labels, count = encoded.images.labels, len(groups)
    if not (folds := splits.folds(labels, groups, options.seed)):
        nothing = np.zeros(count, bool)
        return Suspicion(nothing, labels, np.ones(count, np.float32), nothing, None)
    held = np.any(folds, axis=0)
    with posed(encoded, lambda: groups, options) as problem:
        found = search(problem, folds)
        first = _probabilities(held_out_scores(problem, found, folds), labels, held)
        # Wrong labels blur the very models that should find them. So ask again without the
        # likeliest, and over other folds too, which evens out the luck of the deal.
        is_trusted = (
            (first.argmax(axis=1) == labels) | (first[np.arange(count), labels] > 0.2) | ~held
        )
        seeds = range(options.seed, options.seed + (_REPEATS if count <= _REPEATED_UP_TO else 1))
        scores = np.mean(
            [_out_of_fold(problem, found.best.reg, is_trusted, seed) for seed in seeds], axis=0
        )
    second = _probabilities(scores, labels, held)
    guesses = np.where(held, second.argmax(axis=1), labels)
    own = np.where(held, second[np.arange(count), labels], 1)
    accuracy = float((guesses == labels)[held].mean())
    return Suspicion(held, guesses, own, _outliers(encoded, kind, folds), accuracy)


def _out_of_fold(problem: Problem, reg: float, is_trusted: Mask, seed: int) -> Floats:
    labels, scores = problem.labels, problem.scores.copy()
    for fold in splits.folds(labels, problem.groups, seed):
        used = ~fold & is_trusted
        used |= ~fold & ~np.isin(labels, labels[used])  # No class may vanish.
        scores[fold] = problem.scores_without(fold, reg, used)
    return scores


def _probabilities(scores: Floats, labels: Integers, held: Mask) -> Floats:
    evenly = np.ones(held.sum(), np.float32)
    return softmax(scores / thresholds.temperature(scores[held], labels[held], evenly))


def _outliers(encoded: Encoded, kind: str, folds: list[Mask]) -> Mask:
    subspaces = [thresholds.subspace(encoded, kind, ~fold) for fold in folds]
    held, likeness = np.any(folds, axis=0), thresholds.held_out_likeness(encoded, folds, subspaces)
    angles = np.arccos(np.minimum(likeness, 1))
    lower, upper = np.quantile(angles[held], [0.25, 0.75])
    return np.asarray(held & (angles > upper + _FENCE * (upper - lower) + 0.01))
