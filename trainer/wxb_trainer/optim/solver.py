"""One solver for all three losses: when to stop, and how to get round the hinge's corner."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wxb.arrays import Floats, Integers
from wxb_trainer.optim import curvature, lbfgs
from wxb_trainer.optim.losses import Hinge, Loss, Softmax, SquaredHinge
from wxb_trainer.optim.matrix import Matrix
from wxb_trainer.optim.objective import Objective, Point, chunks, dot
from wxb_trainer.options import MAX_ITERATIONS

SMOOTH_TOLERANCE = 1e-4
HINGE_TOLERANCE = 1e-3
_BY_CLASS_FROM = 200
_LEAST_REG = 1e-12  # As good as none, and it keeps the optimum finite on separable data.


@dataclass(frozen=True)
class Fit:
    weights: Floats
    """[W b] for the matrix's centred and scaled rows."""
    curve: list[tuple[int, float]]
    """(iteration, objective), from the start to the end."""
    converged: bool

    @property
    def objective(self) -> float:
        return self.curve[-1][1]


class Solver:
    """Fits one matrix again and again. Each fit starts where the last one ended."""

    def __init__(
        self,
        matrix: Matrix,
        labels: Integers,
        classes: int,
        loss: Loss,
        seed: int = 0,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        self.matrix, self.labels, self.loss, self._on_step = matrix, labels, loss, on_step
        self._rng = np.random.default_rng(seed)
        self._by_class = isinstance(loss, Softmax) and classes >= _BY_CLASS_FROM
        self._sketch = curvature.sketch(matrix, self._rng, every_row=self._by_class)
        self.mean_square = self._sketch.mean_square
        self.point = Point(
            np.zeros((classes, matrix.width + 1), np.float32),
            matrix.zero_scores(classes),
        )

    def move_to(self, weights: Floats) -> None:
        if not np.array_equal(weights, self.point.weights):
            self.point = Point(weights.copy(), self.matrix.scores(weights))

    def fit(
        self,
        reg: float,
        sample_weight: Floats | None = None,
        slack: float = 1.0,
        max_iterations: int = MAX_ITERATIONS,
        negligible: float = 0.0,
        is_enough: Callable[[], bool] = lambda: False,
    ) -> Fit:
        """Minimise the mean loss, weighted by `sample_weight`, plus reg·ΣW².

        It aims to stop within `slack` times the loss's relative tolerance of the optimum. A
        softmax fit also stops within `negligible` of it, or once `is_enough` says so.
        """
        reg = max(reg, _LEAST_REG)
        if sample_weight is None:
            sample_weight = np.ones(self.matrix.count, np.float32)
        objective = Objective(self.loss, self.labels, sample_weight / sample_weight.sum(), reg)
        tolerance = slack * (HINGE_TOLERANCE if isinstance(self.loss, Hinge) else SMOOTH_TOLERANCE)
        if rounded := self._rounded(reg):
            return self._fit_margins(objective, rounded, tolerance, max_iterations)
        values, converged = self._descend(
            objective, max_iterations, negligible, tolerance, is_enough
        )
        return Fit(self.point.weights.copy(), list(enumerate(values)), converged)

    def _descend(
        self,
        objective: Objective,
        budget: int,
        absolute: float = 0.0,
        relative: float = 0.0,
        is_enough: Callable[[], bool] = lambda: False,
    ) -> tuple[list[float], bool]:
        """Run L-BFGS until little is left to gain. Returns the values, and whether it got there."""

        def preconditioner(slopes: Floats) -> curvature.Preconditioner:
            if self._by_class:
                return curvature.class_by_class(self._sketch, slopes, objective.reg)
            rows = self._sketch.rows
            u, v = objective.loss.curvature(self.point.scores[rows], self.labels[rows])
            shares = objective.shares[rows, None] * (self.matrix.count / len(rows))
            return curvature.preconditioner(self._sketch, u, v * shares, objective.reg, self._rng)

        values: list[float] = []
        for value in lbfgs.descend(self.matrix, objective, self.point, preconditioner):
            values.append(value)
            self._on_step()
            if _left_to_gain(values) <= absolute + relative * value:
                return values, True
            if len(values) > budget or is_enough():
                break
        return values, False

    def _fit_margins(
        self, objective: Objective, loss: Hinge | SquaredHinge, tolerance: float, budget: int
    ) -> Fit:
        """The method of multipliers (Nocedal and Wright, chapter 17).

        Each round minimises a rounded loss, shifted by the slopes that the last round ended with.
        The slopes converge to the SVM's dual variables although the rounding stays wide, and each
        round's minimum is a lower bound on the optimum.
        """
        scores, slopes = self.point.scores, np.zeros_like(self.point.scores)
        value = progress = objective.value(self.point)
        curve, iterations = [(0, value)], 0
        while True:
            allowed = 0.1 * max(progress, tolerance * value)
            scores += loss.rounding * slopes
            rounded = replace(objective, loss=loss)
            values, settled = self._descend(rounded, budget - iterations, absolute=allowed)
            bound, progress = values[-1] - min(allowed, _left_to_gain(values)), 0.0
            for rows in chunks(scores):
                old, new = slopes[rows], np.maximum(loss(scores[rows], self.labels[rows])[1], 0)
                shares = loss.rounding / 2 * objective.shares[rows]
                bound -= dot(np.square(old).sum(axis=1), shares)
                progress += dot(np.square(new - old).sum(axis=1), shares)
                scores[rows] -= loss.rounding * old
                slopes[rows] = new
            # On separable data, a hair's stretch clears the margins that float32 misses by a hair.
            stretches = 1, 1 + tolerance / 4
            value, stretch = min((objective.value(self.point, each), each) for each in stretches)
            iterations += len(values)
            curve.append((iterations, value))
            converged = settled and value - bound <= tolerance * value
            if converged or iterations >= budget:
                return Fit(self.point.weights * stretch, curve, converged)
            # Large shifts mean margins that cannot be met, whose slopes a wide rounding holds back.
            flat = slopes.ravel(order="K")
            if loss.rounding * dot(flat, flat) > 3 * loss.delta * flat.sum():
                loss = replace(
                    loss, rounding=max(loss.rounding / 3, min(loss.rounding, loss.delta / 2))
                )

    def _rounded(self, reg: float) -> Hinge | SquaredHinge | None:
        """The easier loss that stands in for ours in each round, if ours needs one.

        With few images and a small λ, a margin loss acts like a hard constraint, which L-BFGS
        crawls along. A rounding in proportion to the dual's curvature undoes that.
        """
        rounding = 0.05 * self.mean_square / (reg * self.matrix.count)
        if isinstance(self.loss, Hinge):
            return replace(self.loss, rounding=max(rounding, self.loss.delta / 2))
        if isinstance(self.loss, SquaredHinge) and rounding > 0.5:
            return replace(self.loss, rounding=rounding)
        return None


def _left_to_gain(values: list[float]) -> float:
    """A cautious estimate of the distance to the optimum, from the recent steps' gains.

    Gains shrink roughly geometrically, and the more steps a fit has needed, the more slowly.
    """
    steps = len(values) - 1
    if steps and values[-1] == values[-2]:
        return 0.0
    if steps < 2:
        return np.inf
    span = 1 + steps // 8
    before, lately = values[-1 - 2 * span] - values[-1 - span], values[-1 - span] - values[-1]
    return lately / span * max(steps / 4, 5 * min(1, lately / before))
