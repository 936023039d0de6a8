"""Fitting on a choice of images. The solver itself knows only rows and their weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wxb.arrays import Floats, Integers, Mask
from wxb_trainer.encoding import Encoded
from wxb_trainer.optim import losses
from wxb_trainer.optim.matrix import MANY_CLASSES
from wxb_trainer.optim.solver import Fit, Solver
from wxb_trainer.optim.span import in_span
from wxb_trainer.options import MAX_ITERATIONS, Options
from wxb_trainer.progress import bar

_DEAR_PRODUCTS = 2e8


class _Precision(NamedTuple):
    slack: float
    """In the loss's relative tolerances."""
    negligible: float
    """A loss too small to follow where steps are dear. Many classes are often separable, and the
    objective is then so near zero that a hundred more steps would change no answer."""


_EXACT, _ROUGH, _HASTY = _Precision(1, 1e-4), _Precision(10, 1e-4), _Precision(300, 1e-2)


@dataclass(frozen=True)
class Problem:
    encoded: Encoded
    groups: Integers
    solver: Solver
    lift: Callable[[Floats], Floats]
    """From the solver's [W b] to that for the encoded matrix."""
    balance: bool
    announce: Callable[[str], object]

    @property
    def labels(self) -> Integers:
        return self.solver.labels[:: self.encoded.rows_an_image]

    @property
    def scores(self) -> Floats:
        """Every image's scores after the latest fit, held-out ones' too."""
        return self.solver.point.scores[:: self.encoded.rows_an_image]

    def weights_of(self, images: Mask) -> Floats:
        """Each image's weight in a mean over these. The others get none."""
        counts = np.bincount(self.labels, images)
        weights = images / np.maximum(counts, 1)[self.labels] if self.balance else images
        return np.asarray(weights / weights.sum(), np.float32)

    @property
    def is_dear(self) -> bool:
        """Whether many classes make each of the solver's steps cost a good part of a second."""
        matrix, classes = self.solver.matrix, len(self.solver.point.weights)
        return classes >= MANY_CLASSES and matrix.count * matrix.width * classes > _DEAR_PRODUCTS

    @property
    def _is_hasty(self) -> bool:
        """The margin losses' solver works in rounds, which cannot be cut as short."""
        return self.is_dear and isinstance(self.solver.loss, losses.Softmax)

    def fit(
        self, reg: float, images: Mask, max_iterations: int, precision: _Precision = _EXACT
    ) -> Fit:
        self.announce(f"λ = {reg:g}")
        weights = self.weights_of(images & ~self.encoded.images.is_val)
        sample_weight = np.repeat(weights, self.encoded.rows_an_image)
        negligible = precision.negligible * self.is_dear
        return self.solver.fit(reg, sample_weight, precision.slack, max_iterations, negligible)

    def fit_roughly(self, reg: float, images: Mask) -> Fit:
        """Near enough to the optimum that held-out scores are as an exact fit's would be."""
        return self.fit(reg, images, MAX_ITERATIONS, _HASTY if self._is_hasty else _ROUGH)

    def scores_without(self, fold: Mask, reg: float, images: Mask) -> Floats:
        """The fold's scores from a fit that starts afresh. An earlier one may remember the fold."""
        self.solver.move_to(np.zeros_like(self.solver.point.weights))
        self.fit_roughly(reg, images & ~fold)
        return self.scores[fold]

    def fit_for_ranking(self, reg: float, images: Mask) -> Fit:
        """Where steps are dear, one from the last λ's weights shows which way the accuracy goes."""
        if not self._is_hasty:
            return self.fit_roughly(reg, images)
        return self.fit(reg, images, 1 if self.solver.point.weights.any() else 2, _ROUGH)


@contextmanager
def posed(encoded: Encoded, groups: Integers, options: Options) -> Iterator[Problem]:
    classes = len(encoded.images.trained_classes)
    # A class that only the val part has never gets any weight, so any number will do for it.
    labels = np.repeat(encoded.images.labels % classes, encoded.rows_an_image)
    with bar("Fitting", unit="steps") as progress:
        loss = losses.named(options.loss, options.delta)
        matrix, lift = in_span(encoded.matrix)
        solver = Solver(matrix, labels, classes, loss, options.seed, progress.update)
        yield Problem(
            encoded,
            groups,
            solver,
            lift,
            options.balance,
            lambda text: progress.set_postfix_str(text, False),
        )
