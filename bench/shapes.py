"""Training at awkward shapes: many classes, large images, and on a cluster."""

import math
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from bench.common import WORK, Row, alternate, compare, timed, wxb_command
from bench.crops import crops
from bench.training import sklearn_seconds
from wxb.arrays import Bytes, Integers
from wxb.text import percent
from wxb_trainer.datasets import open_data
from wxb_trainer.encoding import Encoded, encode
from wxb_trainer.options import Options
from wxb_trainer.training import problem, splits
from wxb_trainer.training.fitting import fit
from wxb_trainer.training.problem import posed
from wxb_trainer.training.search import search


def blends(images: Bytes, classes: int, share: float = 0.6) -> tuple[Bytes, Integers]:
    """A class is one CIFAR-10 image, and each of its 20 members is that blended with another."""
    labels = np.repeat(np.arange(classes), 20)
    others = images[classes : classes + len(labels)]
    return (share * images[labels] + (1 - share) * others).astype(np.uint8), labels


def many_classes(images: Bytes, rounds: int) -> Iterator[Row | str]:
    for classes in 300, 1000:
        for kind in "pixels", "mobilenet":
            with (
                open_data(blends(images, classes)) as parts,
                encode(parts["train"](), kind, Options()) as encoded,
            ):
                yield from _beside_sklearn(f"{classes:,} classes on {kind}", encoded, kind, rounds)


def _beside_sklearn(title: str, encoded: Encoded, kind: str, rounds: int) -> Iterator[Row | str]:
    """Both sides get the features for free, and scikit-learn also gets our λ.

    Each round has its own seed, since the held-out images decide which way the search goes.
    """
    labels, file = encoded.images.labels, WORK / "rows.npz"
    np.savez(file, x=encoded.matrix.rows(np.arange(len(labels))), labels=labels)
    searches, wholes, theirs = [], [], []
    for seed in range(rounds):
        searches.append(_search_seconds(encoded, seed))
        start = time.perf_counter()
        with threadpool_limits(1):
            _, summary = fit(encoded, kind, "blends", Options(seed=seed))
        wholes.append(time.perf_counter() - start)
        assert summary.validation and summary.converged
        theirs.append(sklearn_seconds("rows", file, summary.reg))
        yield f"Seed {seed} held out {percent(summary.validation.accuracy)} at λ = {summary.reg:g}"
    yield f"With seed 0, a thorough search held out {percent(_thorough_accuracy(encoded, kind))}"
    for work, seconds in ("the λ search", searches), ("all of training", wholes):
        yield Row(f"{title}: {work}", "s", seconds, "scikit-learn, one fit", theirs)


def _thorough_accuracy(encoded: Encoded, kind: str) -> float:
    """With the search that few classes get, which fits every λ nearly exactly."""
    with threadpool_limits(1), patch.object(problem, "MANY_CLASSES", math.inf):
        _, summary = fit(encoded, kind, "blends", Options(max_iterations=1))
    assert summary.validation
    return summary.validation.accuracy


def _search_seconds(encoded: Encoded, seed: int) -> float:
    labels, start = encoded.images.labels, time.perf_counter()
    groups = np.arange(len(labels))
    with threadpool_limits(1), posed(encoded, lambda: groups, Options(seed=seed)) as posed_problem:
        search(posed_problem, splits.held_out(labels, groups, seed)[1])
    return time.perf_counter() - start


def large_images(photos: Path) -> Iterator[str]:
    for count in 300, 3000:
        folder = _flowers(photos, count)
        options = "--size", "256", "--force", "--out", WORK / "model.npz"
        run = timed([wxb_command(), "train", folder, *options])
        yield f"{count:,} photos at --size 256: {run.seconds:.1f} s, {run.megabytes:,.0f} MB"


def cluster(photos: Path, rounds: int) -> Iterator[Row]:
    from distributed import LocalCluster

    folder = _flowers(photos, 3000)
    command = [
        Path(sys.executable).with_name("wxb"),
        "train",
        folder,
        "--reg",
        "1",
        "--force",
        "--out",
        WORK / "model.npz",
    ]

    def rate(*more: str) -> float:
        return 3000 / timed([*command, *more], WXB_CACHE_MB=0).seconds

    with LocalCluster(
        host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as workers:
        runs = {
            "wxb": partial(rate, "--cluster", workers.scheduler_address),
            "two local threads": partial(rate),
        }
        yield from compare("3,000 photos on two Dask workers", "images/s", alternate(runs, rounds))


def _flowers(photos: Path, count: int) -> Path:
    return crops(photos / "flowers", count, 0.5, (400, 300), "jpg")
