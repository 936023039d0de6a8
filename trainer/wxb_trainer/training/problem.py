"""Fitting on a choice of images. The solver itself knows only rows and their weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from wxb.arrays import Floats, Integers, Mask
from wxb_trainer.encoding import Encoded
from wxb_trainer.optim import losses
from wxb_trainer.optim.solver import Fit, Solver
from wxb_trainer.options import Options
from wxb_trainer.progress import bar


@dataclass(frozen=True)
class Problem:
    encoded: Encoded
    groups: Integers
    solver: Solver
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

    def fit(self, reg: float, images: Mask, **effort: Any) -> Fit:
        self.announce(f"λ = {reg:g}")
        weights = self.weights_of(images & ~self.encoded.images.is_val)
        return self.solver.fit(reg, np.repeat(weights, self.encoded.rows_an_image), **effort)


@contextmanager
def posed(encoded: Encoded, groups: Integers, options: Options) -> Iterator[Problem]:
    classes = len(encoded.images.trained_classes)
    # A class that only the val part has never gets any weight, so any number will do for it.
    labels = np.repeat(encoded.images.labels % classes, encoded.rows_an_image)
    with bar("Fitting", unit="steps") as progress:
        loss = losses.named(options.loss, options.delta)
        solver = Solver(encoded.matrix, labels, classes, loss, options.seed, progress.update)
        yield Problem(
            encoded,
            groups,
            solver,
            options.balance,
            lambda text: progress.set_postfix_str(text, False),
        )
