"""The per-image losses, as pure functions of n×K scores and n labels.

Each gives its values and their gradient with respect to the scores. For the preconditioner, each
also gives its curvature: n×K arrays (u, v) that tie classes j and k together with the strength
u_j·v_k + u_k·v_j. The Hessian of one image's loss is the Laplacian of that graph.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wxb.arrays import Floats, Integers


class Loss(Protocol):
    def __call__(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]: ...

    def curvature(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True)
class Softmax:
    """−s_true + log Σ exp(s_j)"""

    def __call__(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        true = np.arange(len(labels)), labels
        gradient = scores - scores.max(axis=1, keepdims=True)
        right = gradient[true]
        # The floor keeps out subnormal numbers, which make every later product many times slower.
        np.exp(gradient.clip(-50, 0, out=gradient), out=gradient)
        # Summing the wrong classes apart keeps a tiny loss exact, where 1 + 1e-9 would round to 1.
        gradient[true] = 0
        wrong = gradient.sum(axis=1)
        right_less_one = np.expm1(right)
        gradient[true] = -wrong
        gradient /= (1 + right_less_one + wrong)[:, None]
        return np.log1p(right_less_one + wrong) - right, gradient

    def curvature(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        probabilities = self(scores, labels)[1] + _one_hot(scores, labels)
        probabilities[probabilities < 1e-12] = 0
        return probabilities, probabilities / 2


@dataclass(frozen=True)
class Hinge:
    """Σ over the wrong classes of max(0, s_j − s_true + Δ): the Weston–Watkins loss.

    With a `rounding` above zero, the corner becomes a parabola of that width (Huber's hinge).
    """

    delta: float = 1.0
    rounding: float = 0.0

    def __call__(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        margins = violations(scores, labels, self.delta)
        slopes = np.clip(margins / self.rounding, 0, 1) if self.rounding else np.sign(margins)
        values = (slopes * (margins - self.rounding / 2 * slopes)).sum(axis=1)
        return values, _balanced(slopes, labels)

    def curvature(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        margins = violations(scores, labels, self.delta)
        ties = ((margins > 0) & (margins <= self.rounding)).astype(np.float32)
        ties /= self.rounding
        return _one_hot(scores, labels), ties


@dataclass(frozen=True)
class SquaredHinge:
    """Σ over the wrong classes of max(0, s_j − s_true + Δ)²

    `rounding` softens it as it does the hinge: both are Moreau envelopes.
    """

    delta: float = 1.0
    rounding: float = 0.0

    def __call__(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        margins = violations(scores, labels, self.delta)
        slopes = margins / (0.5 + self.rounding)
        return (slopes * margins).sum(axis=1) / 2, _balanced(slopes, labels)

    def curvature(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        ties = np.sign(violations(scores, labels, self.delta))
        ties /= 0.5 + self.rounding
        return _one_hot(scores, labels), ties


def named(name: str, delta: float = 1.0) -> Loss:
    losses: dict[str, Loss] = {
        "softmax": Softmax(),
        "svm": Hinge(delta),
        "squared-svm": SquaredHinge(delta),
    }
    return losses[name]


def violations(scores: Floats, labels: Integers, delta: float) -> Floats:
    """max(0, s_j − s_true + Δ), and 0 for the true class."""
    true = np.arange(len(labels)), labels
    margins: Floats = np.maximum(scores - (scores[true] - delta)[:, None], 0)
    margins[true] = 0
    return margins


def _balanced(slopes: Floats, labels: Integers) -> Floats:
    """Whatever pushes a wrong class down pulls the true class up by as much."""
    slopes[np.arange(len(labels)), labels] = -slopes.sum(axis=1)
    return slopes


def _one_hot(scores: Floats, labels: Integers) -> Floats:
    marks = np.zeros_like(scores)
    marks[np.arange(len(labels)), labels] = 1
    return marks
