"""Throughput, latency, start-up and memory, beside other servers."""

import io
import subprocess
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import flask
import msgspec
import numpy as np
from flask.sessions import SecureCookieSessionInterface
from PIL import Image
from werkzeug.test import EnvironBuilder

import wxb
from bench import workloads
from bench.common import HERE, WORK, Row, alternate, compare, environment, tools
from bench.load import load, verify
from bench.servers import Server, running
from bench.workloads import MODEL, Workload, encoded
from wxb.arrays import Bytes
from wxb_service import create_app, keys
from wxb_service.routes import predict

SERVERS = "wxb", "Flask", "FastAPI", "mosec, batching", "mosec"
_SECONDS = 4


def requests(images: Bytes, rounds: int, released: Path | None) -> Iterator[Row]:
    files = {kind: [encoded(image, kind) for image in images[:200]] for kind in ("PNG", "JPEG")}
    png, as_json = workloads.single(files["PNG"]), workloads.inference(files["PNG"][:64], "json")
    with ExitStack() as stack:
        servers = {name: stack.enter_context(running(name, png)) for name in SERVERS}
        ours = servers["wxb"]
        if released:
            servers["wxb, released"] = stack.enter_context(
                running("wxb", png, _as_format_1(), program=released)
            )
        for kind in files:
            work = workloads.single(files[kind])
            runs = {name: partial(_rate, server, work) for name, server in servers.items()}
            batches = {
                f"64 {kind}s, inference protocol": workloads.inference(files[kind][:64], "files"),
                f"64 {kind}s, `/predict/batch`": workloads.batch(files[kind][:64]),
            }
            rates = alternate(
                runs | {n: partial(_rate, ours, w) for n, w in batches.items()}, rounds
            )
            yield from compare(f"One {kind}, raw body", "images/s", {n: rates[n] for n in servers})
            best = max(SERVERS[1:], key=lambda name: median(rates[name]))
            yield from (
                Row(name, "images/s", rates[name], f"{best}, singly", rates[best])
                for name in batches
            )

        form = workloads.single(files["PNG"], multipart=True)
        runs = {name: partial(_rate, servers[name], form) for name in SERVERS[:3]}
        yield from compare("One PNG, multipart", "images/s", alternate(runs, rounds))
        runs = {name: partial(_latency, server, png) for name, server in servers.items()}
        yield from compare("Median latency, one connection", "ms", alternate(runs, 7 * rounds))

        mlserver = stack.enter_context(running("MLServer", as_json))
        runs = {
            "wxb": partial(_rate, ours, workloads.inference(files["PNG"][:64], "binary")),
            "MLServer, REST": partial(_rate, mlserver, as_json),
            "MLServer, gRPC": partial(_grpc_rate, mlserver),
        }
        yield from compare("64 tensors", "images/s", alternate(runs, rounds))


def footprint(images: Bytes, rounds: int) -> Iterator[Row]:
    """One server at a time, so that none shares its libraries' pages with another."""
    work = workloads.single([encoded(image, "PNG") for image in images[:200]])
    megabytes: dict[str, list[float]] = {name: [] for name in SERVERS[:4]}

    def start(name: str) -> float:
        with running(name, work) as server:
            load(server.url, work, 16, 2)
            megabytes[name].append(server.megabytes())
            return server.seconds_to_start

    seconds = alternate({name: partial(start, name) for name in megabytes}, rounds)
    yield from compare("Start to first answer", "s", seconds)
    yield from compare("Memory (PSS), 2 workers", "MB", megabytes)


def photos(images: Bytes, rounds: int) -> Iterator[Row]:
    model = wxb.load(MODEL)

    def plainly(data: bytes) -> None:
        model.predict(Image.open(io.BytesIO(data)).resize((32, 32)))

    for zoom in 16, 3:
        data = workloads.photo(images, zoom)
        runs = {
            "wxb": partial(_milliseconds, model.predict, data),
            "Pillow, whole": partial(_milliseconds, plainly, data),
        }
        work = f"12-megapixel JPEG of {len(data) / 1e6:.1f} MB"
        yield from compare(work, "ms", alternate(runs, rounds))


def lean(images: Bytes) -> Iterator[str]:
    """What each override in lean.py is worth, by taking it out of an app in this process."""
    body, app = encoded(images[0], "PNG"), create_app()
    environ = EnvironBuilder("/predict", method="POST").get_environ() | {keys.BODY: body}
    stock: dict[str, tuple[object, str, object]] = {
        "nothing": (app, "name", app.name),
        "the remembered routes": (
            app,
            "create_url_adapter",
            partial(flask.Flask.create_url_adapter, app),
        ),
        "the plain answer": (
            predict,
            "json_answer",
            lambda value: flask.Response(msgspec.json.encode(value)),
        ),
        "the direct dispatch": (app, "_direct", set()),
        "the skipped teardown": (
            app,
            "do_teardown_request",
            partial(flask.Flask.do_teardown_request, app),
        ),
        "the skipped closing of files": (app, "request_class", flask.Request),
        "the shared empty session": (app, "session_interface", SecureCookieSessionInterface()),
    }

    def microseconds(name: str) -> float:
        with patch.object(*stock[name]), app.app_context():
            return (
                min(
                    timeit.repeat(
                        lambda: app(dict(environ), lambda *_: print), number=200, repeat=5
                    )
                )
                * 5000
            )

    times = alternate({name: partial(microseconds, name) for name in stock}, 9)
    yield from (f"A request without {name}: {min(times[name]):.1f} µs" for name in times)


def _as_format_1() -> Path:
    """The bundled model's weights, in a file that every version reads."""
    with np.load(MODEL) as stored:
        arrays = {name: stored[name] for name in ("weights", "mean_image", "labels")}
    meta = '{"format_version": 1, "loss": "softmax", "features": "pixels"}'
    np.savez(file := WORK / MODEL.name, meta=meta, **arrays)
    return file


def _rate(server: Server, work: Workload) -> float:
    verify(server.url, work)
    return load(server.url, work, 16, _SECONDS).images_a_second


def _latency(server: Server, work: Workload) -> float:
    """Many short rounds, since it swings with the cores that the two sides happen to get."""
    return load(server.url, work, 1, 1).p50_ms


def _grpc_rate(server: Server) -> float:
    command = [
        tools("mlserver") / "python",
        HERE / "peers/grpc_load.py",
        server.grpc_port,
        _SECONDS,
    ]
    variables = environment(MODEL=MODEL, OPENBLAS_NUM_THREADS=1)
    return float(subprocess.check_output(list(map(str, command)), env=variables))


def _milliseconds(predict: Callable[[bytes], object], data: bytes) -> float:
    return timeit.timeit(partial(predict, data), number=10) * 100
