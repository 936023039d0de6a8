"""Training time and memory, beside scikit-learn."""

import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import wxb_trainer
from bench.common import HERE, WORK, Row, alternate, compare, environment, timed, tools, wxb_command
from wxb.arrays import Bytes, Integers
from wxb.machine import granted_cpus
from wxb.parallel import slices
from wxb_trainer.copies.groups import find_groups
from wxb_trainer.copies.likeness import Lens
from wxb_trainer.copies.marks import marks_of
from wxb_trainer.datasets.names import Names
from wxb_trainer.encoding.stream import Decoded

_SVM_SECONDS = 300


def softmax(name: str, data: Decoded, reg: float, optimum: float, rounds: int) -> Iterator[Row]:
    target, file = optimum * (1 + 1e-4), saved(data)
    settings = [(solver, n) for solver in ("lbfgs", "newton-cg") for n in {1, granted_cpus()}]
    peers = {
        each: partial(sklearn_seconds, "softmax", file, reg, target, *each) for each in settings
    }
    solver, threads = min(peers, key=lambda each: peers[each]())
    runs = {
        "wxb": partial(_fit, data, "softmax", reg, target),
        f"scikit-learn, {solver}, {threads} thread{'s' * (threads > 1)}": peers[solver, threads],
    }
    yield from compare(f"{name} softmax, λ = {reg:g}", "s", alternate(runs, rounds))


def svms(data: Decoded) -> Iterator[Row]:
    """Once each, since the peer takes minutes."""
    targets = {"svm": 4.1731 * (1 + 1e-3), "squared-svm": 4.76001 * (1 + 1e-4)}
    for loss, theirs in ("svm", "hinge"), ("squared-svm", "squared_hinge"):
        ours = _fit(data, loss, 0.01, targets[loss])
        seconds = sklearn_seconds("svm", saved(data), 0.01, theirs, _SVM_SECONDS)
        peer = "`LinearSVC`" + ", stopped unfinished" * (seconds == _SVM_SECONDS)
        yield Row(f"CIFAR-10 {loss}, λ = 0.01", "s", [ours], peer, [seconds])


def folder(root: Path, rounds: int) -> Iterator[Row]:
    model, peer = WORK / "model.npz", "scikit-learn, one fit"
    scripts: dict[str, list[list[object]]] = {
        "wxb": [
            [wxb_command(), "train", root, "--out", model, "--force"],
            [wxb_command(), "evaluate", model, root, "--report", WORK / "report.html"],
        ],
        peer: [[tools("sklearn") / "python", HERE / "peers/with_sklearn.py", "folder", root]],
    }
    megabytes: dict[str, list[float]] = {name: [] for name in scripts}

    def run(name: str) -> float:
        seconds, peaks, _ = zip(*map(timed, scripts[name]), strict=True)
        megabytes[name].append(max(peaks))
        return float(sum(seconds))

    seconds = alternate({name: partial(run, name) for name in scripts}, rounds)
    yield from compare("CIFAR-10 folder: decode, search λ, report", "s", seconds)
    yield from compare("The same, peak memory", "MB", megabytes)


def scale(data: Decoded) -> Iterator[str]:
    for copies in 1, 10:
        with shifted_copies(data, copies) as file:
            seconds, peak, _ = timed(
                [wxb_command(), "train", file, "--out", WORK / "model.npz", "--force"]
            )
            grouping = _grouping_seconds(np.load(file)["images"], np.tile(data.labels, copies))
        yield (
            f"Training on {copies * len(data.labels):,} images: {seconds:.1f} s, {peak:,.0f} MB; "
            f"grouping took {grouping:.2f} s"
        )


@contextmanager
def shifted_copies(data: Decoded, copies: int) -> Iterator[Path]:
    """An .npz of up to ten times the images."""
    shifts = [(down, across) for down in (0, 1) for across in (0, 1, -1, 2, -2)]
    images = np.concatenate([np.roll(data.pixels, by, (1, 2)) for by in shifts[:copies]])
    np.savez(file := WORK / "scale.npz", images=images, labels=np.tile(data.labels, copies))
    del images
    try:
        yield file
    finally:
        file.unlink()


def _grouping_seconds(images: Bytes, labels: Integers) -> float:
    start, nameless = time.perf_counter(), Names(labels[:0], np.zeros(0, np.uint64))
    with threadpool_limits(1):
        marks = np.concatenate([marks_of(images[some]) for some in slices(len(images), 256)])
        find_groups(Lens.fitted_to(marks).vectors(marks), labels, nameless)
    return time.perf_counter() - start


def _fit(data: Decoded, loss: str, reg: float, target: float) -> float:
    start = time.perf_counter()
    summary = wxb_trainer.train((data.pixels, data.labels), loss=loss, reg=reg).summary
    assert summary.objective <= target, f"{summary.objective} is above {target}"
    return time.perf_counter() - start


def sklearn_seconds(*arguments: object) -> float:
    command = [tools("sklearn") / "python", HERE / "peers/with_sklearn.py", *arguments]
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, env=environment())
    return _SVM_SECONDS if result.returncode == -signal.SIGALRM else float(result.stdout)


def saved(data: Decoded) -> Path:
    np.savez(file := WORK / "arrays.npz", images=data.pixels, labels=data.labels)
    return file
