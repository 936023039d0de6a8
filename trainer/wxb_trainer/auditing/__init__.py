"""`audit`: the images in a data set that most deserve a second look."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import reduce
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from wxb.arrays import Integers
from wxb.images import Rule
from wxb_trainer import datasets
from wxb_trainer.auditing.suspicion import Suspicion, suspicion
from wxb_trainer.copies.groups import find_groups
from wxb_trainer.copies.likeness import Lens
from wxb_trainer.copies.marks import are_blank
from wxb_trainer.datasets.checks import check_classes
from wxb_trainer.datasets.names import group_names
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding import Encoded, encode
from wxb_trainer.encoding.choice import choose_kind
from wxb_trainer.encoding.workers import on_cluster
from wxb_trainer.options import FeatureOptions, Options
from wxb_trainer.progress import showing

Problem = Literal["wrong_label", "conflict", "outlier", "blank", "unreadable", "duplicate"]
PROBLEMS: tuple[Problem, ...] = get_args(Problem)

_DOUBTFUL = 0.3


class Finding(Struct, frozen=True, omit_defaults=True):
    filename: str
    label: str
    problem: Problem
    suggested: str | None = None
    probability: float | None = None
    """Of the given label, by a model that never saw this picture."""
    copy_of: str | None = None
    error: str | None = None


class Audit(NamedTuple):
    findings: list[Finding]
    """The worst first. An image is listed once, with its gravest problem."""
    images: Listing
    rule: Rule
    accuracy: float | None
    """Out of fold. The lower it is, the less its doubts mean."""


def audit(data: datasets.Data, *, progress: bool = False, **options: Any) -> list[Finding]:
    """The suspect images in all parts of `data`, the worst first. No file is changed."""
    with showing(progress), audited(data, FeatureOptions(**options)) as result:
        return result.findings


@contextmanager
def audited(data: datasets.Data, options: FeatureOptions) -> Iterator[Audit]:
    """The images can be read until the block ends."""
    training = Options(**asdict(options))
    with threadpool_limits(1), datasets.open_data(data, options) as parts:
        every_part = [
            datasets.take(parts, name, options)
            for name in ("train", "val", "test")
            if name in parts
        ]
        given = replace(reduce(Listing.with_val, every_part), val=0, val_classes=0, skipped=[])
        check_classes(given)
        kind = choose_kind(given, training)
        with on_cluster(options.cluster), encode(given, kind, training) as encoded:
            images = encoded.images
            vectors = Lens.fitted_to(encoded.marks).vectors(encoded.marks)
            groups = find_groups(vectors, images.labels, group_names(images, options.group))
            doubts = suspicion(encoded, kind, groups.related, training)
        findings = [*_of_readable(encoded, groups.same, doubts), *_of_unreadable(given, images)]
        findings.sort(key=_gravity)
        yield Audit(findings, images, encoded.rule, doubts.accuracy)


def _of_readable(encoded: Encoded, same: Integers, doubts: Suspicion) -> Iterator[Finding]:
    images, order = encoded.images, np.arange(len(same))
    labels = images.labels
    is_doubted = (doubts.guesses != labels) & (doubts.probabilities < _DOUBTFUL)
    # In the order in which one problem explains another: a blank is also an outlier, and a copy.
    has: dict[Problem, Any] = {
        "blank": are_blank(encoded.marks),
        "conflict": np.isin(same, same[labels != labels[same]]),
        "outlier": doubts.is_outlier,
        "wrong_label": is_doubted,
        "duplicate": same != order,
    }
    for index in np.flatnonzero(np.any(list(has.values()), axis=0)).tolist():
        problem = next(name for name in has if has[name][index])
        is_about_label = problem in ("conflict", "wrong_label") and doubts.is_held_out[index]
        has_better = is_about_label and doubts.guesses[index] != labels[index]
        is_copy = problem in ("conflict", "duplicate") and same[index] != index
        yield Finding(
            images.filename(index),
            images.classes[labels[index]],
            problem,
            suggested=images.classes[doubts.guesses[index]] if has_better else None,
            probability=float(doubts.probabilities[index]) if is_about_label else None,
            copy_of=images.filename(same[index]) if is_copy else None,
        )


def _of_unreadable(given: Listing, read: Listing) -> Iterator[Finding]:
    errors = {each.filename: each.error for each in read.skipped}
    for index in range(len(given.labels)) if errors else []:
        if (name := given.filename(index)) in errors:
            yield Finding(
                name, given.classes[given.labels[index]], "unreadable", error=errors[name]
            )


def _gravity(finding: Finding) -> tuple[int, float]:
    """Labels that may be wrong come first, the least likely at the top."""
    place = 0 if finding.suggested else PROBLEMS.index(finding.problem)
    return place, finding.probability or 0
