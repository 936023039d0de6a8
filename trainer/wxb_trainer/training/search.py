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

_STEPS_UP, _STEPS_DOWN = 6, 12
_SAME_LOSS = 2e-3


@dataclass(frozen=True)
class Search:
    trials: list[Trial]
    """From the largest λ to the smallest."""
    best: Trial
    fitted: list[Floats]
    """At the best λ, each fold's [W b]."""


def grid(step: int) -> float:
    """…, 0.01, 0.03, 0.1, 0.3, 1, …"""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def first_step(solver: Solver) -> int:
    """Where on the grid the penalty is about as strong as one image."""
    return round(2 * math.log10(max(solver.mean_square / solver.matrix.count, 1e-6)))


def search(problem: Problem, folds: list[Mask]) -> Search:
    """Try a few values, then widen for as long as the best lies at an edge."""
    solver, labels, is_dear = problem.solver, problem.labels, problem.is_dear
    sample_weight = problem.weights_of(np.any(folds, axis=0))
    trials: dict[int, Trial] = {}
    fitted: dict[int, list[Floats]] = {}
    latest = [solver.point.weights for _ in folds]

    def attempt(step: int) -> None:
        accuracy = loss = 0.0
        for index, fold in enumerate(folds):
            if len(folds) > 1:
                solver.move_to(latest[index])
            latest[index] = problem.fit_for_ranking(grid(step), ~fold).weights
            point, weights = Point(latest[index], problem.scores[fold]), sample_weight[fold]
            accuracy += float(weights[point.scores.argmax(axis=1) == labels[fold]].sum(dtype=float))
            loss += Objective(solver.loss, labels[fold], weights, 0).value(point)
        fitted[step] = list(latest)
        trials[step] = Trial(grid(step), min(1.0, round(accuracy, 6)), loss, rough=is_dear)

    start, size = first_step(solver), effective_count(problem.groups, sample_weight)
    # Rough fits are true only downhill, where each starts near its optimum. So these start high.
    start, stride = (start - 1, 2) if is_dear else (start, 1)
    for step in (start, start - stride) if is_dear else (start + 1, start, start - 1):
        attempt(step)
    while True:
        best, lowest, highest = _best(trials, size), min(trials), max(trials)
        # With many classes the loss goes on falling long after it has stopped changing answers.
        leaders = {best} if is_dear else {best, _least_loss(trials)}
        if is_dear and trials[highest].accuracy <= trials[highest - stride].accuracy:
            leaders.discard(highest)
        if lowest in leaders and lowest > start - _STEPS_DOWN:
            attempt(lowest - stride)
        elif highest in leaders and highest < start + _STEPS_UP:
            attempt(highest + stride)
        else:
            break
    tried = [trials[step] for step in sorted(trials, reverse=True)]
    return Search(tried, trials[best], fitted[best])


def _noise(trials: dict[int, Trial], size: float) -> float:
    """Half a standard error of the top accuracy, and two images."""
    top = max(trial.accuracy for trial in trials.values())
    return 0.5 * math.sqrt(max(0, top * (1 - top)) / size) + 2 / size


def _best(trials: dict[int, Trial], size: float) -> int:
    """By accuracy. Among those within noise of the top, the loss decides.

    A rough fit has stopped early, which flatters a small λ. So there the larger one wins a tie.
    """
    if any(trial.rough for trial in trials.values()):
        near = max(trial.accuracy for trial in trials.values()) - _noise(trials, size) / 4
        return max(step for step, trial in trials.items() if trial.accuracy >= near)
    near = max(trial.accuracy for trial in trials.values()) - _noise(trials, size) - 1e-9
    return _least_loss({step: trial for step, trial in trials.items() if trial.accuracy >= near})


def _least_loss(trials: dict[int, Trial]) -> int:
    """The largest λ among equals."""
    least = min(trial.loss for trial in trials.values())
    return max(step for step, trial in trials.items() if trial.loss <= least + _SAME_LOSS)
