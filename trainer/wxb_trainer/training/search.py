"""Choosing λ on held-out images."""

import math
from dataclasses import dataclass

import numpy as np

from wxb.arrays import Floats, Mask
from wxb_trainer.copies.groups import effective_count
from wxb_trainer.optim.objective import Objective, Point
from wxb_trainer.optim.solver import Solver
from wxb_trainer.record import Trial
from wxb_trainer.training.problem import Problem

_SLACK = 10  # A fit this many tolerances from its optimum ranks λ just as well.
_STEPS_UP, _STEPS_DOWN = 6, 12
_SAME_LOSS = 2e-3


@dataclass(frozen=True)
class Search:
    trials: list[Trial]
    """From the largest λ to the smallest."""
    best: Trial
    scores: Floats
    """At the best λ, each image's scores from a fit that it had no part in, if there was one."""


def grid(step: int) -> float:
    """…, 0.01, 0.03, 0.1, 0.3, 1, …"""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def first_step(solver: Solver) -> int:
    """Where on the grid the penalty is about as strong as one image."""
    return round(2 * math.log10(max(solver.mean_square / solver.matrix.count, 1e-6)))


def search(problem: Problem, folds: list[Mask]) -> Search:
    """Try three values, then widen for as long as the best accuracy or loss lies at an edge.

    It leaves the solver at a fit for the best λ, from which the next one can start.
    """
    solver, labels = problem.solver, problem.labels
    sample_weight = problem.weights_of(np.any(folds, axis=0))
    trials: dict[int, Trial] = {}
    fitted: dict[int, list[Floats]] = {}
    latest = [solver.point.weights for _ in folds]

    def attempt(step: int) -> None:
        accuracy = loss = 0.0
        for index, fold in enumerate(folds):
            if len(folds) > 1:
                solver.move_to(latest[index])
            latest[index] = problem.fit(grid(step), ~fold, slack=_SLACK).weights
            point, weights = Point(latest[index], problem.scores[fold]), sample_weight[fold]
            accuracy += float(weights[point.scores.argmax(axis=1) == labels[fold]].sum(dtype=float))
            loss += Objective(solver.loss, labels[fold], weights, 0).value(point)
        fitted[step] = list(latest)
        trials[step] = Trial(grid(step), min(1.0, round(accuracy, 6)), loss)

    start, size = first_step(solver), effective_count(problem.groups, sample_weight)
    for step in start + 1, start, start - 1:
        attempt(step)
    while True:
        best = _best(trials, size)
        leaders = best, _least_loss(trials)
        if min(trials) in leaders and min(trials) > start - _STEPS_DOWN:
            attempt(min(trials) - 1)
        elif max(trials) in leaders and max(trials) < start + _STEPS_UP:
            attempt(max(trials) + 1)
        else:
            break
    for index, (fold, weights) in enumerate(zip(folds, fitted[best], strict=True)):
        solver.move_to(weights)
        if index == 0:
            scores = problem.scores.copy()
        scores[fold] = problem.scores[fold]
    return Search([trials[step] for step in sorted(trials, reverse=True)], trials[best], scores)


def _best(trials: dict[int, Trial], size: float) -> int:
    """By accuracy. Within half a standard error and two images of the top, the loss decides."""
    top = max(trial.accuracy for trial in trials.values())
    near = top - 0.5 * math.sqrt(max(0, top * (1 - top)) / size) - 2 / size - 1e-9
    return _least_loss({step: trial for step, trial in trials.items() if trial.accuracy >= near})


def _least_loss(trials: dict[int, Trial]) -> int:
    """The largest λ among equals."""
    least = min(trial.loss for trial in trials.values())
    return max(step for step, trial in trials.items() if trial.loss <= least + _SAME_LOSS)
