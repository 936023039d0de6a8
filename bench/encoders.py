"""Training and serving on real photos, beside the usual ways of doing it in torch."""

import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import wxb
from bench.common import HERE, WORK, Row, alternate, compare, timed, tools, wxb_command
from bench.load import load, verify
from bench.servers import running
from bench.trust import SETS
from bench.workloads import Workload
from wxb.text import percent

_PEERS = {"the script": "transformers", "fastai": "fastai"}
_ENCODERS = "dinov2", "mobilenet"


def training(photos: Path, rounds: int) -> Iterator[Row | str]:
    """Whole processes, with the weights downloaded and no features cached."""
    for kind in _ENCODERS:
        model_of(photos, kind)
    for name in SETS:
        yield from _training(name, photos / name, rounds)


def _training(name: str, root: Path, rounds: int) -> Iterator[Row | str]:
    accuracy: dict[str, float] = {}
    with_test: dict[str, list[float]] = {side: [] for side in (*_ENCODERS, *_PEERS)}

    def ours(kind: str) -> float:
        options = "--features", kind, "--json", "--force", "--out", WORK / "model.npz"
        alone, tested = (
            timed([wxb_command(), "train", data, *options], WXB_CACHE_MB=0)
            for data in (root / "train", root)
        )
        accuracy[kind] = json.loads(tested.output)["test"]["accuracy_all"]
        with_test[kind].append(tested.seconds)
        return alone.seconds

    def theirs(peer: str) -> float:
        script = HERE / f"peers/with_{_PEERS[peer]}.py"
        run = timed([tools(_PEERS[peer]) / "python", script, root])
        accuracy[peer], testing_seconds = map(float, run.output.split()[-2:])
        with_test[peer].append(run.seconds)
        return run.seconds - testing_seconds

    runs = {kind: partial(ours, kind) for kind in _ENCODERS}
    alone = alternate(runs | {peer: partial(theirs, peer) for peer in _PEERS}, rounds)
    for title, seconds in ("train", alone), ("train and test", with_test):
        for kind, peer in (
            ("dinov2", "the script"),
            ("dinov2", "fastai"),
            ("mobilenet", "the script"),
        ):
            yield Row(f"{name}, {kind}: {title}", "s", seconds[kind], peer, seconds[peer])
    yield f"Accuracy on {name}: " + ", ".join(
        f"{side} {percent(a)}" for side, a in accuracy.items()
    )


def servers(photos: Path, rounds: int) -> Iterator[Row]:
    """One server at a time. The peers' classes are random, so only wxb's answers are checked."""
    for kind in _ENCODERS:
        file = model_of(photos, kind)
        work = photo_work(photos, file)
        rates: dict[str, list[float]] = {}
        megabytes: dict[str, list[float]] = {}
        for name in "wxb", "torch, FastAPI", "torch, mosec":
            with running(name, work, file, ENCODER=kind) as server:
                if name == "wxb":
                    verify(server.url, work)
                loads = []
                for seconds in 3, *[6] * rounds:  # The first only warms the server up.
                    loads.append(load(server.url, work, 16, seconds, checked=name == "wxb"))
                    # wrk leaves 16 requests behind, whose work must not fall into the next round.
                    time.sleep(min(4, 24 / (loads[-1].images_a_second + 1)))
                rates[name] = [each.images_a_second for each in loads[1:]]
                megabytes[name] = [server.megabytes()]
        yield from compare(f"One photo, {kind}", "images/s", rates)
        yield from compare(f"Memory (PSS), {kind}", "MB", megabytes)


def model_of(photos: Path, kind: str) -> Path:
    file = WORK / f"flowers-{kind}.npz"
    timed(
        [
            wxb_command(),
            "train",
            photos / "flowers/train",
            "--features",
            kind,
            "--force",
            "--out",
            file,
        ]
    )
    return file


def photo_work(photos: Path, file: Path) -> Workload:
    model, files = wxb.load(file), sorted(photos.glob("flowers/test/*/*.jpg"))[::10]
    by_label = ({c.label: c.probability for c in model.predict(each).classes} for each in files)
    expected = np.array([[[each[label] for label in model.labels]] for each in by_label])
    return Workload("/predict", {}, [each.read_bytes() for each in files], expected, model.labels)
