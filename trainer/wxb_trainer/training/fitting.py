"""From encoded images to [W b]: choose λ, and fit on everything."""

import numpy as np

from wxb.arrays import Floats, Integers, Mask
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding import Encoded
from wxb_trainer.evaluation import class_results, confusion
from wxb_trainer.optim import losses
from wxb_trainer.optim.solver import Solver
from wxb_trainer.options import Options
from wxb_trainer.progress import bar
from wxb_trainer.record import Source
from wxb_trainer.training import search, splits
from wxb_trainer.training.summary import Summary, Validation


def fit(encoded: Encoded, data_name: str, options: Options) -> tuple[Floats, Summary]:
    """[W b] as the model file holds it, and how the fit went."""
    images = encoded.images
    copies, classes = 1 + options.mirror, len(images.classes)

    def sample_weight(used: Mask) -> Floats:
        counts = np.bincount(images.labels[used], minlength=classes)
        weights = used / np.maximum(counts, 1)[images.labels] if options.balance else used
        return np.repeat(weights, copies).astype(np.float32)

    with bar("Fitting", unit="steps") as progress:
        loss, labels = losses.named(options.loss, options.delta), np.repeat(images.labels, copies)
        solver = Solver(encoded.matrix, labels, classes, loss, options.seed, progress.update)
        reg, trials, validation = options.reg, [], None
        if reg is None:
            hashes = encoded.marks["either_way" if options.mirror else "hash"]
            method, folds = splits.held_out(images.labels, hashes, images.is_val, options.seed)
            reg = search.grid(search.first_step(solver))
            if folds:
                found = search.search(
                    solver,
                    folds,
                    sample_weight,
                    lambda reg: progress.set_postfix_str(f"trying λ = {reg:g}", False),
                )
                reg, trials = found.best.reg, found.trials
                validation = _validation(method, images, found.guesses)
                solver.move_to(found.weights)
        progress.set_postfix_str(f"λ = {reg:g}", False)
        everything = sample_weight(np.ones(len(images.labels), bool))
        final = solver.fit(reg, everything, max_iterations=options.max_iterations)
    weights = final.weights.copy()
    weights[:, :-1] *= encoded.scale
    right = solver.point.scores[::copies].argmax(axis=1) == images.labels
    return weights, Summary(
        reg=reg,
        reg_given=options.reg is not None,
        delta=None if options.loss == "softmax" else options.delta,
        trained_on=Source(data_name, len(right), options.mirror, options.balance, options.seed),
        converged=final.converged,
        search=trials,
        curve=[*final.curve[: -1 : 1 + len(final.curve) // 100], final.curve[-1]],
        loss=options.loss,
        classes=dict(zip(images.classes, np.bincount(images.labels).tolist(), strict=True)),
        skipped=images.skipped,
        training_accuracy=float(right.mean()),
        validation=validation,
    )


def _validation(method: str, images: Listing, guesses: Integers) -> Validation:
    held = guesses >= 0
    matrix = confusion(images.labels[held], guesses[held], len(images.classes))
    count = int(held.sum())
    accuracy, baseline = float(matrix.trace() / count), float(matrix.sum(axis=1).max() / count)
    return Validation(method, count, accuracy, baseline, class_results(images.classes, matrix))
