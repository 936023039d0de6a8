"""From encoded images to a model: choose λ and the thresholds on held-out ones, then fit on all."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from wxb.answers import Looks, answer, softmax
from wxb.arrays import Mask
from wxb.header import Header
from wxb.model import Model
from wxb.parallel import beside
from wxb.verdicts import confidence
from wxb_trainer.copies.fingerprints import Fingerprint, fingerprint
from wxb_trainer.copies.groups import Groups, conflicts, find_groups
from wxb_trainer.copies.likeness import Lens
from wxb_trainer.copies.marks import are_blank
from wxb_trainer.datasets.names import Names, group_names
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding import Encoded
from wxb_trainer.evaluation.figures import summarise
from wxb_trainer.evaluation.outcomes import Outcomes, judged
from wxb_trainer.options import Options
from wxb_trainer.record import Source
from wxb_trainer.training import splits, thresholds
from wxb_trainer.training.held_out import scores_for_figures
from wxb_trainer.training.problem import Problem, posed
from wxb_trainer.training.search import Search, confirmed, first_step, grid, search
from wxb_trainer.training.summary import Summary, Validation


class _HeldOut(NamedTuple):
    method: str
    folds: list[Mask]
    shown: Mask
    """Those that the figures account for: also a val part's copies, and its extra classes."""


def fit(encoded: Encoded, kind: str, data_name: str, options: Options) -> tuple[Model, Summary]:
    images, trained = encoded.images, ~encoded.images.is_val
    model = Model(
        np.empty(0, np.float32),
        encoded.features,
        tuple(images.trained_classes),
        Header(loss=options.loss, features=kind, preprocessing=encoded.rule),
    )
    # Some of the solver's work is for one core, and only the search waits for the groups.
    copies = beside(partial(_copies, encoded, options.group))
    found, validation, temperature = None, None, 1.0
    with posed(encoded, lambda: copies()[0].related, options) as problem:
        if options.reg is None and (held_out := _held_out(problem, options.seed)).folds:
            found = search(problem, held_out.folds)
            if problem.is_hasty:
                found = confirmed(problem, found, held_out.folds)
            model, validation, temperature = _validate(model, problem, held_out, found, options)
        reg = found.best.reg if found else options.reg
        reg = grid(first_step(problem.solver)) if reg is None else reg
        final = problem.fit(reg, trained, max_iterations=options.max_iterations)
    weights = problem.lift(final.weights) / np.float32(temperature)
    weights[:, :-1] *= encoded.scale
    labels, (groups, marked) = images.labels[trained], copies()
    summary = Summary(
        reg=reg,
        reg_given=options.reg is not None,
        delta=None if options.loss == "softmax" else options.delta,
        temperature=temperature,
        trained_on=Source(data_name, len(labels), options.mirror, options.balance, options.seed),
        converged=final.converged,
        search=found.trials if found else [],
        curve=[*final.curve[: -1 : 1 + len(final.curve) // 100], final.curve[-1]],
        loss=options.loss,
        layout=images.layout,
        classes=dict(zip(model.labels, np.bincount(labels).tolist(), strict=True)),
        distinct=len(np.unique(groups.related[trained])),
        conflicts=[[*map(images.filename, same)] for same in conflicts(groups.same, images.labels)],
        blank=[*map(images.filename, np.flatnonzero(are_blank(encoded.marks)).tolist())],
        skipped=images.skipped,
        training_accuracy=float((problem.scores[trained].argmax(axis=1) == labels).mean()),
        validation=validation,
    )
    return replace(model, weights=weights, fingerprint=marked), summary


def _copies(encoded: Encoded, pattern: str | None) -> tuple[Groups, Fingerprint]:
    """Which images belong together, and how to recognise the training ones later."""
    images, marks = encoded.images, encoded.marks
    count = len(marks) - images.val
    lens, names = Lens.fitted_to(marks[:count]), group_names(images, pattern)
    vectors, own = lens.vectors(marks), names.images < count
    return find_groups(vectors, images.labels, names), fingerprint(
        lens, vectors[:count], images.labels[:count], Names(names.images[own], names.keys[own])
    )


def _held_out(problem: Problem, seed: int) -> _HeldOut:
    """The user's val part if any of it can serve, else a split of the training images."""
    images, groups = problem.encoded.images, problem.groups
    trained = ~images.is_val
    usable = ~np.isin(groups, groups[trained]) & (images.labels < len(images.trained_classes))
    if usable.any():
        return _HeldOut("the val part", [usable], images.is_val)
    method, folds = splits.held_out(images.labels[trained], groups[trained], seed)
    if images.val:
        method += ", since the val part has only copies of training images, or other classes"
    folds = [np.pad(fold, (0, images.val)) for fold in folds]
    return _HeldOut(method, folds, np.any(folds, axis=0))


def _validate(
    model: Model, problem: Problem, held_out: _HeldOut, found: Search, options: Options
) -> tuple[Model, Validation, float]:
    """The model with its thresholds, its held-out figures, and the temperature for its scores."""
    encoded, images, folds = problem.encoded, problem.encoded.images, held_out.folds
    held, trained = np.any(folds, axis=0), ~images.is_val
    labels, scores = images.labels[held], scores_for_figures(problem, found, folds, options.seed)
    temperature = thresholds.temperature(scores[held], labels, problem.weights_of(held)[held])
    if model.has_probabilities:
        scores /= temperature

    kind = model.header.features
    subspaces = [thresholds.subspace(encoded, kind, trained & ~fold) for fold in folds]
    looks = Looks(
        thresholds.held_out_likeness(encoded, folds, subspaces), encoded.marks["smoothness"]
    )
    plain = answer(scores[held], model.header)
    decision = thresholds.decide(
        confidence(plain.scores, plain.probabilities),
        plain.winners == labels,
        Looks(*(values[held] for values in looks)),
        problem.groups[held],
        options.max_error,
    )
    model = replace(
        model,
        header=structs.replace(model.header, decision=decision),
        subspace=subspaces[0] if len(folds) == 1 else thresholds.subspace(encoded, kind, trained),
    )

    shown = np.flatnonzero(held_out.shown)
    truths = np.where(images.labels < len(model.labels), images.labels, -1)[shown]
    answers = answer(scores[shown], model.header, Looks(*(values[shown] for values in looks)))
    seen = ~held[shown] & (truths >= 0)
    outcomes = Outcomes(
        Listing((), images.labels[shown], images.classes),  # The figures need no pictures.
        seen,
        problem.groups[shown],
        judged(answers, truths),
    )
    figures = summarise(model, outcomes, cross_validated=len(folds) > 1)
    probabilities = plain.probabilities
    if probabilities is None:
        probabilities = softmax(plain.scores / temperature)
    own = probabilities[np.arange(len(labels)), labels]
    validation = Validation(
        **structs.asdict(figures), method=held_out.method, suspects=int((own < 0.05).sum())
    )
    return model, validation, temperature if model.has_probabilities else 1.0
