"""The objective  Σ share_i·loss(s_i, y_i) + λ·ΣW²,  evaluated on scores that are already known."""

from dataclasses import dataclass

import numpy as np

from wxb.arrays import Floats, Integers
from wxb.parallel import each, slices
from wxb_trainer.optim.losses import Loss


@dataclass(frozen=True)
class Point:
    """[W b] with its scores. Scores are linear in [W b], so both move along a line together."""

    weights: Floats
    scores: Floats


@dataclass(frozen=True)
class Objective:
    loss: Loss
    labels: Integers
    shares: Floats
    """Each image's part in the mean. They sum to 1, and a held-out image has none."""
    reg: float

    def value(self, point: Point, stretch: float = 1.0) -> float:
        """The objective at stretch·point."""

        def part(rows: slice) -> float:
            values, _ = self.loss(stretch * point.scores[rows], self.labels[rows])
            return dot(values, self.shares[rows])

        return sum(each(part, chunks(point.scores))) + stretch**2 * self.penalty(point.weights)

    def along(
        self, start: Point, direction: Point, step: float, slopes: Floats
    ) -> tuple[float, float]:
        """The value and its derivative at start + step·direction, with no pass over the images.

        The gradient with respect to the scores is left in `slopes`.
        """

        def part(rows: slice) -> tuple[float, float]:
            towards = direction.scores[rows]
            scores = step * towards
            scores += start.scores[rows]
            values, gradient = self.loss(scores, self.labels[rows])
            np.multiply(gradient, self.shares[rows, None], out=slopes[rows])
            derivatives = np.einsum("ik,ik->i", gradient, towards)
            return dot(values, self.shares[rows]), dot(derivatives, self.shares[rows])

        value, derivative = np.sum(list(each(part, chunks(slopes))), axis=0).tolist()
        weights = start.weights + step * direction.weights
        pull = 2 * self.reg * dot(weights[:, :-1], direction.weights[:, :-1])
        return value + self.penalty(weights), derivative + pull

    def penalty(self, weights: Floats) -> float:
        return self.reg * dot(weights[:, :-1], weights[:, :-1])


def chunks(scores: Floats) -> list[slice]:
    """Pieces of the scores small enough that a loss's temporaries stay in the cache."""
    return slices(len(scores), max(1, 131_072 // scores.shape[1]))


def dot(left: Floats, right: Floats) -> float:
    return float(np.vdot(left, right))
