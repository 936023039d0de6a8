"""From decoded images to a fitted model: encode, choose λ, fit on everything."""

from dataclasses import dataclass

import numpy as np

from wxb.arrays import Floats, Integers, Mask
from wxb.features import Features
from wxb_trainer import fingerprints
from wxb_trainer.datasets.parts import Images
from wxb_trainer.encoding import ENCODERS
from wxb_trainer.evaluation import class_results, confusion
from wxb_trainer.optim import losses
from wxb_trainer.optim.solver import Fit, Solver
from wxb_trainer.options import Options
from wxb_trainer.progress import bar
from wxb_trainer.record import Trial
from wxb_trainer.training import search, splits
from wxb_trainer.training.summary import Validation


@dataclass(frozen=True)
class Fitted:
    weights: Floats
    """[W b] as the model file holds it."""
    features: Features
    reg: float
    fit: Fit
    training_accuracy: float
    trials: list[Trial]
    validation: Validation | None


def fit_images(images: Images, hashes: fingerprints.Hashes, options: Options) -> Fitted:
    copies, classes = 1 + options.mirror, len(images.classes)

    def importance(used: Mask) -> Floats:
        counts = np.bincount(images.labels[used], minlength=classes)
        weights = used / np.maximum(counts, 1)[images.labels] if options.balance else used
        return np.tile(weights, copies).astype(np.float32)

    with (
        ENCODERS[options.features](images.pixels, options) as encoded,
        bar("Fitting", unit="steps") as progress,
    ):
        loss, labels = losses.named(options.loss, options.delta), np.tile(images.labels, copies)
        solver = Solver(encoded.matrix, labels, classes, loss, options.seed, progress.update)
        reg, trials, validation = options.reg, [], None
        if reg is None:
            method, folds = _folds(images, hashes, options)
            reg = search.grid(search.first_step(solver))
            if folds:
                found = search.search(
                    solver,
                    folds,
                    importance,
                    lambda reg: progress.set_postfix_str(f"trying λ = {reg:g}", False),
                )
                reg, trials = found.best.reg, found.trials
                validation = _validation(method, images, found.guesses)
                solver.move_to(found.weights)
        progress.set_postfix_str(f"λ = {reg:g}", False)
        everything = importance(np.ones(len(images.labels), bool))
        fit = solver.fit(reg, everything, max_iterations=options.max_iterations)
    guesses = solver.point.scores[: len(images.labels)].argmax(axis=1)
    weights = fit.weights.copy()
    weights[:, :-1] *= encoded.scale
    accuracy = float((guesses == images.labels).mean())
    return Fitted(weights, encoded.features, reg, fit, accuracy, trials, validation)


def _folds(images: Images, hashes: fingerprints.Hashes, options: Options) -> tuple[str, list[Mask]]:
    if options.mirror:  # A picture and its mirror image are then the same picture.
        hashes = np.minimum(hashes, fingerprints.hashes(images.pixels[:, :, ::-1]))
    return splits.held_out(images.labels, hashes, images.origins > 0, options.seed)


def _validation(method: str, images: Images, guesses: Integers) -> Validation:
    held = guesses >= 0
    matrix = confusion(images.labels[held], guesses[held], len(images.classes))
    count = int(held.sum())
    accuracy, baseline = float(matrix.trace() / count), float(matrix.sum(axis=1).max() / count)
    return Validation(method, count, accuracy, baseline, class_results(images.classes, matrix))
