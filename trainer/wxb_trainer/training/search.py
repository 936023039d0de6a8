"""Choosing λ on held-out images."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wxb.arrays import Floats, Mask
from wxb_trainer.copies.groups import effective_count
from wxb_trainer.optim.objective import Objective, Point
from wxb_trainer.optim.solver import Fit, Solver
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
    return _step(max(solver.mean_square / solver.matrix.count, 1e-6))


def _step(reg: float) -> int:
    return round(2 * math.log10(reg))


def search(problem: Problem, folds: list[Mask]) -> Search:
    """Try a few values, then widen for as long as the best lies at an edge."""
    # A copy, since a fit moves the solver's weights in place, and one fold's has seen the others.
    weights = [problem.solver.point.weights.copy()] * len(folds)
    path = _Path(problem, folds, problem.fit_for_ranking, weights)
    # Rough fits are true only downhill, where each starts near its optimum. So these start high.
    for offset in (0, -path.stride) if problem.is_dear else (1, 0, -1):
        path.attempt(path.start + offset)
    return path.widened(tie=0.25 if problem.is_dear else 1, past_dips=problem.is_hasty)


def confirmed(problem: Problem, found: Search, folds: list[Mask]) -> Search:
    """A hasty search with its best fit finished.

    A fit that stopped early can look points too good, above all before it has learned the wrong
    labels. Its ranking is then no guide either, so finished fits search on from there.
    """
    path, step = _Path(problem, folds, problem.fit_for_figures, found.fitted), _step(found.best.reg)
    path.attempt(step)
    if path.trials[step].accuracy >= found.best.accuracy - _noise(path.trials, path.size):
        return replace(found, fitted=path.fitted[step])
    return path.widened(tie=1)


class _Path:
    """Fits along the grid of λ. On each fold, a fit starts where the one before it ended."""

    def __init__(
        self,
        problem: Problem,
        folds: list[Mask],
        fit: Callable[[float, Mask], Fit],
        weights: list[Floats],
    ) -> None:
        """`fit` takes λ and the fold to leave out. `weights` has each fold's first [W b]."""
        self._problem, self._folds, self._fit, self._latest = problem, folds, fit, list(weights)
        self._sample_weight = problem.weights_of(np.any(folds, axis=0))
        self.size = effective_count(problem.groups, self._sample_weight)
        self.start = first_step(problem.solver) - problem.is_dear
        self.stride = 2 if problem.is_dear else 1
        self.trials: dict[int, Trial] = {}
        self.fitted: dict[int, list[Floats]] = {}

    def attempt(self, step: int) -> None:
        problem, latest = self._problem, self._latest
        accuracy = loss = 0.0
        for index, fold in enumerate(self._folds):
            if len(self._folds) > 1 or not self.trials:  # Otherwise the solver is there already.
                problem.solver.move_to(latest[index])
            latest[index] = self._fit(grid(step), fold).weights
            point, labels = Point(latest[index], problem.scores[fold]), problem.labels[fold]
            weights = self._sample_weight[fold]
            accuracy += float(weights[point.scores.argmax(axis=1) == labels].sum(dtype=float))
            loss += Objective(problem.solver.loss, labels, weights, 0).value(point)
        self.fitted[step] = list(latest)
        self.trials[step] = Trial(grid(step), min(1.0, round(accuracy, 6)), loss, problem.is_dear)

    def widened(self, tie: float, past_dips: bool = False) -> Search:
        """Accuracies within `tie` times their noise of the top count as equal to it.

        With `past_dips`, it also goes on down while the accuracy still changes within its noise.
        """
        trials, stride, is_dear = self.trials, self.stride, self._problem.is_dear
        while True:
            noise, lowest, highest = _noise(trials, self.size), min(trials), max(trials)
            best = _best(trials, tie * noise)
            # With many classes the loss goes on falling long after it has stopped changing answers.
            leaders = {best} if is_dear else {best, _least_loss(trials)}
            if is_dear and highest > lowest:
                if self._gain(highest, highest - stride) <= 0:
                    leaders.discard(highest)
                has_changed = self._gain(lowest, lowest + stride) != 0
                if past_dips and has_changed and self._gain(best, lowest) <= noise:
                    leaders.add(lowest)
            if lowest in leaders and lowest > self.start - _STEPS_DOWN:
                self.attempt(lowest - stride)
            elif highest in leaders and highest < self.start + _STEPS_UP:
                self.attempt(highest + stride)
            else:
                tried = [trials[step] for step in sorted(trials, reverse=True)]
                return Search(tried, trials[best], self.fitted[best])

    def _gain(self, step: int, over: int) -> float:
        return self.trials[step].accuracy - self.trials[over].accuracy


def _noise(trials: dict[int, Trial], size: float) -> float:
    """Half a standard error of the top accuracy, and two images."""
    top = max(trial.accuracy for trial in trials.values())
    return 0.5 * math.sqrt(max(0, top * (1 - top)) / size) + 2 / size


def _best(trials: dict[int, Trial], margin: float) -> int:
    """By accuracy. Among those within `margin` of the top, the loss decides.

    A rough fit has stopped early, which flatters a small λ. So there the larger one wins a tie.
    """
    enough = max(trial.accuracy for trial in trials.values()) - margin - 1e-9
    tied = {step: trial for step, trial in trials.items() if trial.accuracy >= enough}
    return max(tied) if any(trial.rough for trial in tied.values()) else _least_loss(tied)


def _least_loss(trials: dict[int, Trial]) -> int:
    """The largest λ among equals."""
    least = min(trial.loss for trial in trials.values())
    return max(step for step, trial in trials.items() if trial.loss <= least + _SAME_LOSS)
