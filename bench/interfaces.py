"""Every feature through each interface, on a small set and on one ten times the size.

No setting was chosen on these: they are random crops of the waste photos, as JPEG photos and as
PNG thumbnails that are not of the model's size.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import requests

import wxb
import wxb_trainer
from bench import workloads
from bench.common import WORK, rounded, timed, wxb_command
from bench.crops import crops
from bench.servers import running

_SETS = {
    "photos, `mobilenet`": ("mobilenet", (640, 480), "jpg", 200),
    "thumbnails, `pixels`": ("pixels", (48, 40), "png", 3000),
}
_Seconds = dict[str, float]


def measure(photos: Path) -> Iterator[str]:
    for title, (features, size, suffix, count) in _SETS.items():
        small, large = (
            _every_feature(crops(photos / "waste", n, 0.6, size, suffix), features)
            for n in (count, 10 * count)
        )
        yield f"| {title} | {count:,} | {10 * count:,} |"
        for name in small:
            yield f"| {name} | {rounded(small[name])} | {rounded(large[name])} |"


def _every_feature(folder: Path, features: str) -> _Seconds:
    model, files = WORK / "crops.npz", sorted(folder.glob("*/*"))
    return (
        _commands(folder, features, model)
        | _python(folder, features, model, files)
        | _http(model, files)
    )


def _commands(folder: Path, features: str, model: Path) -> _Seconds:
    report, sorted_into = WORK / "report.html", WORK / "sorted"
    shutil.rmtree(sorted_into, ignore_errors=True)
    training = "--features", features, "--force", "--out", model
    commands = {
        "train": ("train", folder, *training),
        "train, a zip": ("train", f"{folder}.zip", *training),
        "train, a CSV": ("train", f"{folder}.csv", *training),
        "evaluate --report": ("evaluate", model, folder, "--report", report),
        "evaluate --against": ("evaluate", model, folder, "--against", model),
        "audit --report": ("audit", folder, "--features", features, "--report", report),
        "predict --csv": ("predict", model, folder, "--csv"),
        "predict --into": ("predict", model, folder, "--into", sorted_into),
        "inspect": ("inspect", model, "--templates", WORK / "templates.png"),
        "export": ("export", model, WORK / "model.onnx", "--force"),
    }
    runs = {
        name: timed([wxb_command(), *words], WXB_CACHE_MB=0) for name, words in commands.items()
    }
    seconds = {f"`wxb {name}`, s": run.seconds for name, run in runs.items()}
    return seconds | {"The hungriest command, MB": max(run.megabytes for run in runs.values())}


def _python(folder: Path, features: str, file: Path, files: list[Path]) -> _Seconds:
    model = wxb.load(file)
    with patch.dict(os.environ, WXB_CACHE_MB="0"):
        return {
            "`train()`, s": _seconds(partial(wxb_trainer.train, folder, features=features)),
            "`evaluate()`, s": _seconds(partial(wxb_trainer.evaluate, model, folder)),
            "`audit()`, s": _seconds(partial(wxb_trainer.audit, folder, features=features)),
            "`predict_batch()`, s": _seconds(partial(model.predict_batch, files)),
            "`load()`, ms": 1000 * _seconds(partial(wxb.load, file)),
            "`predict()`, ms": _milliseconds_each(model.predict, files),
            "`explain()`, ms": _milliseconds_each(model.explain, files),
        }


def _http(model: Path, files: list[Path]) -> _Seconds:
    first = workloads.single([workloads.encoded(np.zeros((32, 32, 3), np.uint8), "PNG")])
    with running("wxb", first, model) as server, requests.Session() as session:

        def ask(method: str, path: str, file: Path) -> None:
            body = file.read_bytes() if method == "POST" else None
            session.request(method, server.url + path, data=body, timeout=30).raise_for_status()

        routes = [("POST", path) for path in ("/predict", "/explain", "/explain?format=png")]
        routes += [("GET", f"/models/{model.stem}/templates.png"), ("GET", "/metrics")]
        with wxb.Client(server.url) as client:
            seconds = {
                "`Client.predict_batch()`, s": _seconds(partial(client.predict_batch, files))
            }
        return seconds | {
            f"`{method} {path}`, ms": _milliseconds_each(partial(ask, method, path), files)
            for method, path in routes
        }


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _milliseconds_each(work: Callable[[Path], object], files: list[Path]) -> float:
    return 1000 * float(np.median([_seconds(partial(work, file)) for file in files[:50]]))
