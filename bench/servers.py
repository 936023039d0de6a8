"""Starting each server with its best settings, on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from bench.common import HERE, WORK, environment, tools, wxb_command
from bench.workloads import MODEL, Workload


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    url: str
    grpc_port: int
    seconds_to_start: float

    def megabytes(self) -> float:
        """Proportional set size, over all of its processes."""
        family = [self.process, *self.process.children(recursive=True)]
        return float(sum(each.memory_full_info().pss for each in family)) / 1e6


@contextmanager
def running(
    name: str, first: Workload, *options: object, program: Path | None = None, **more: object
) -> Iterator[Server]:
    """`options` and `program` are for wxb. `more` are variables for a peer."""
    port, grpc_port = _free_port(), _free_port()
    command, variables = _recipe(name, port, grpc_port)
    if name == "wxb":
        command = [str(program or command[0]), *command[1:], *map(str, options)]
    else:
        variables |= {"MODEL": MODEL, "OPENBLAS_NUM_THREADS": 1, **more}
    url, start = f"http://127.0.0.1:{port}", time.perf_counter()
    with (WORK / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=HERE / "peers", env=environment(**variables), stdout=log, stderr=log
        )
    try:
        while not _answers(url, first):
            if process.poll() is not None or time.perf_counter() > start + 60:
                raise RuntimeError(f"{name} did not start; see {log.name}")
            time.sleep(0.01)
        yield Server(psutil.Process(process.pid), url, grpc_port, time.perf_counter() - start)
    finally:
        process.terminate()
        process.wait(60)


def _recipe(name: str, port: int, grpc_port: int) -> tuple[list[str], dict[str, object]]:
    def command(peer: str, program: str, options: str) -> list[str]:
        return [str(tools(peer) / program), *options.split()]

    if name == "wxb":
        return [str(wxb_command()), "serve", "--workers", "2", "--port", str(port)], {}
    if name == "torch, FastAPI":
        options = f"with_torch:app --workers 2 --no-access-log --no-proxy-headers --port {port}"
        return command("torch-servers", "uvicorn", options), {}
    if name == "torch, mosec":
        options = (
            f"with_torch.py --address 127.0.0.1 --port {port} --log-level error --timeout 20000"
        )
        return command("torch-servers", "python", options), {}
    if name == "Flask":
        options = f"with_flask:app -w 2 --preload --no-control-socket -b 127.0.0.1:{port}"
        return command("flask", "gunicorn", options), {}
    if name == "FastAPI":
        options = f"with_fastapi:app --workers 2 --no-access-log --no-proxy-headers --port {port}"
        return command("fastapi", "uvicorn", options), {}
    if name.startswith("mosec"):
        options = f"with_mosec.py --address 127.0.0.1 --port {port} --log-level error"
        return command("mosec", "python", options), {"BATCH": 8 if "batching" in name else 1}
    return command("mlserver", "mlserver", "start ."), {
        "MLSERVER_HOST": "127.0.0.1",
        "MLSERVER_HTTP_PORT": port,
        "MLSERVER_GRPC_PORT": grpc_port,
        "MLSERVER_METRICS_ENDPOINT": "",
        "MLSERVER_METRICS_DIR": WORK / "mlserver-metrics",
        "MLSERVER_ENVIRONMENTS_DIR": WORK / "mlserver-environments",
        "MLSERVER_PARALLEL_WORKERS": 0,
        "MLSERVER_GZIP_ENABLED": "false",
        "MLSERVER_DEBUG": "false",
    }


def _answers(url: str, work: Workload) -> bool:
    try:
        return requests.post(url + work.path, work.bodies[0], headers=work.headers, timeout=30).ok
    except requests.ConnectionError:
        return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
