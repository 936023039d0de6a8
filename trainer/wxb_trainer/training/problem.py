"""Fitting on a choice of images. The solver itself knows only rows and their weights."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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
_SLACK, _DEAR_SLACK = 10, 300  # In tolerances.
_NEGLIGIBLE_LOSS = 1e-4
"""Many classes are often separable. The objective is then so near zero that a relative tolerance
alone would take a hundred more steps, which change no answer."""


@dataclass(frozen=True)
class Problem:
    encoded: Encoded
    find_groups: Callable[[], Integers]
    solver: Solver
    lift: Callable[[Floats], Floats]
    """From the solver's [W b] to that for the encoded matrix."""
    balance: bool
    announce: Callable[[str], object]

    @property
    def groups(self) -> Integers:
        return self.find_groups()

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
    def is_hasty(self) -> bool:
        """The margin losses' solver works in rounds, which cannot be cut as short."""
        return self.is_dear and isinstance(self.solver.loss, losses.Softmax)

    def fit(
        self,
        reg: float,
        images: Mask,
        max_iterations: int = MAX_ITERATIONS,
        slack: float = 1.0,
        is_enough: Callable[[], bool] = lambda: False,
    ) -> Fit:
        self.announce(f"λ = {reg:g}")
        weights = self.weights_of(images & ~self.encoded.images.is_val)
        sample_weight = np.repeat(weights, self.encoded.rows_an_image)
        negligible = _NEGLIGIBLE_LOSS * self.is_dear
        return self.solver.fit(reg, sample_weight, slack, max_iterations, negligible, is_enough)

    def fit_for_figures(self, reg: float, fold: Mask) -> Fit:
        """Go on without the fold, until it is answered as an exact fit would answer it."""
        answers: deque[bytes] = deque(maxlen=3)

        def have_settled() -> bool:
            answers.append(self.scores[fold].argmax(axis=1).tobytes())
            return answers.count(answers[0]) == answers.maxlen

        return self.fit(reg, ~fold, slack=_SLACK, is_enough=have_settled)

    def scores_without(self, fold: Mask, reg: float, images: Mask) -> Floats:
        """The fold's scores from a fit that starts afresh. An earlier one may remember the fold."""
        self.solver.move_to(np.zeros_like(self.solver.point.weights))
        self.fit(reg, images & ~fold, slack=_DEAR_SLACK if self.is_hasty else _SLACK)
        return self.scores[fold]

    def fit_for_ranking(self, reg: float, fold: Mask) -> Fit:
        """Where steps are dear, one from the last λ's weights shows which way the accuracy goes."""
        if not self.is_hasty:
            return self.fit(reg, ~fold, slack=_SLACK)
        return self.fit(reg, ~fold, max_iterations=1)


@contextmanager
def posed(encoded: Encoded, groups: Callable[[], Integers], options: Options) -> Iterator[Problem]:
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
