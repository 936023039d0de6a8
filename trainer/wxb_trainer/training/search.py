"""Choosing λ on held-out images."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wxb.arrays import Floats, Integers, Mask
from wxb_trainer.optim.objective import Objective, Point
from wxb_trainer.optim.solver import Solver
from wxb_trainer.record import Trial

_SLACK = 10  # A fit this many tolerances from its optimum ranks λ just as well.
_STEPS_UP, _STEPS_DOWN = 6, 12
_SAME_LOSS = 2e-3


@dataclass(frozen=True)
class Search:
    trials: list[Trial]
    """From the largest λ to the smallest."""
    best: Trial
    guesses: Integers
    """At the best λ, each held-out image's predicted class; −1 for the others."""
    weights: Floats
    """At the best λ, from which the final fit starts."""


def grid(step: int) -> float:
    """…, 0.01, 0.03, 0.1, 0.3, 1, …"""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def first_step(solver: Solver) -> int:
    """Where on the grid the penalty is about as strong as one image."""
    return round(2 * math.log10(max(solver.mean_square / solver.matrix.count, 1e-6)))


def search(
    solver: Solver,
    folds: list[Mask],
    sample_weight: Callable[[Mask], Floats],
    on_trial: Callable[[float], object],
) -> Search:
    """Try three values, then widen for as long as the best accuracy or loss lies at an edge.

    `sample_weight` weighs the images in a mask: each one's row, and then any mirrored copy's.
    """
    count = len(folds[0])
    copies = solver.matrix.count // count
    labels, validated = solver.labels[::copies], np.any(folds, axis=0)
    shares = sample_weight(validated)[::copies]
    shares /= shares.sum()
    trials: dict[int, Trial] = {}
    guesses: dict[int, Integers] = {}
    first_weights: dict[int, Floats] = {}
    latest = [solver.point.weights for _ in folds]

    def attempt(step: int) -> None:
        on_trial(grid(step))
        guesses[step], loss = np.full(count, -1), 0.0
        for index, fold in enumerate(folds):
            if len(folds) > 1:
                solver.move_to(latest[index])
            latest[index] = solver.fit(grid(step), sample_weight(~fold), _SLACK).weights
            point = Point(latest[index], solver.point.scores[::copies][fold])
            guesses[step][fold] = point.scores.argmax(axis=1)
            loss += Objective(solver.loss, labels[fold], shares[fold], 0).value(point)
        first_weights[step] = latest[0]
        accuracy = float(np.average(guesses[step] == labels, weights=shares.astype(float)))
        trials[step] = Trial(grid(step), accuracy, loss)

    start, size = first_step(solver), 1 / float(shares @ shares)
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
            ordered = [trials[step] for step in sorted(trials, reverse=True)]
            return Search(ordered, trials[best], guesses[best], first_weights[best])


def _best(trials: dict[int, Trial], size: float) -> int:
    """By accuracy. Within half a standard error and two images of the top, the loss decides."""
    top = max(trial.accuracy for trial in trials.values())
    near = top - 0.5 * math.sqrt(max(0, top * (1 - top)) / size) - 2 / size - 1e-9
    return _least_loss({step: trial for step, trial in trials.items() if trial.accuracy >= near})


def _least_loss(trials: dict[int, Trial]) -> int:
    """The largest λ among equals."""
    least = min(trial.loss for trial in trials.values())
    return max(step for step, trial in trials.items() if trial.loss <= least + _SAME_LOSS)
