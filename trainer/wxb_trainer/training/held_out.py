"""Scores for each image, at the chosen λ, from fits that it had no part in."""

import numpy as np

from wxb.arrays import Floats, Mask
from wxb_trainer.training import splits
from wxb_trainer.training.problem import Problem
from wxb_trainer.training.search import Search

_DEALS = 3


def held_out_scores(problem: Problem, found: Search, folds: list[Mask]) -> Floats:
    """At the best λ, each image's scores from a fit that it had no part in, if there was one.

    The solver is left at the last fold's fit.
    """
    for index, (fold, weights) in enumerate(zip(folds, found.fitted, strict=True)):
        problem.solver.move_to(weights)
        if index == 0:
            scores = problem.scores.copy()
        scores[fold] = problem.scores[fold]
    return scores


def scores_for_figures(problem: Problem, found: Search, folds: list[Mask], seed: int) -> Floats:
    """Held-out scores that stand for the final model, and do not only rank λ."""
    scores = held_out_scores(problem, found, folds)
    if len(folds) == 1 or problem.is_dear:
        return scores
    return _evened_out(problem, scores, found.best.reg, np.any(folds, axis=0), seed)


def _evened_out(problem: Problem, scores: Floats, reg: float, held: Mask, seed: int) -> Floats:
    """The held-out scores, averaged with those of other deals into folds.

    With few images, the luck of one deal moves every figure. The average is also nearer to the
    final model, which has all the images, and still no image has had a part in its own score.
    """
    total, counts = scores * held[:, None], held.astype(np.float32)
    trained = ~problem.encoded.images.is_val
    for deal in range(1, _DEALS):
        for fold in splits.folds(
            problem.labels[trained], problem.groups[trained], seed + 1000 * deal
        ):
            fold = np.pad(fold, (0, len(held) - len(fold)))
            total[fold] += problem.scores_without(fold, reg, trained)
            counts += fold
    return np.asarray(total / np.maximum(counts, 1)[:, None])
