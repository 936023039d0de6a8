"""Starting gunicorn. The app is built once, and the workers fork from it and share its memory."""

import gc
import multiprocessing.sharedctypes
import resource
import socket
from contextlib import suppress
from typing import Any

import click
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from wxb.errors import WxbError
from wxb.machine import granted_cpus
from wxb.text import printable
from wxb_service.app import build_app
from wxb_service.context import service_of
from wxb_service.logs import JsonFormatter
from wxb_service.server.scratch import Scratch
from wxb_service.server.worker import MAX_CONNECTIONS, LoopWorker
from wxb_service.settings import Settings
from wxb_service.store import ModelStore


def run(settings: Settings) -> None:
    scratch = Scratch()
    try:
        _run(settings, scratch)
    finally:
        scratch.remove()


def _run(settings: Settings, scratch: Scratch) -> None:
    app = build_app(settings)
    store = service_of(app).store
    listener = _listen(settings.host, settings.port)
    workers = settings.workers or granted_cpus()
    _announce(settings, store, listener, workers)
    _allow_open_files(2 * MAX_CONNECTIONS)
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "worker_class": LoopWorker,
        "worker_tmp_dir": str(scratch.folder.parent),
        "graceful_timeout": 25,
        "control_socket_disable": True,
        "logger_class": _JsonLogger,
        "loglevel": "warning",
    }
    gc.freeze()  # A collection would touch every object, and so copy the shared pages.
    gc.enable()
    _Master(_Application(app, options, scratch), store, scratch).run()


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: object, options: dict[str, Any], scratch: Scratch) -> None:
        self._app, self._options, self._scratch = app, options, scratch
        super().__init__()

    def load_config(self) -> None:
        loads = multiprocessing.sharedctypes.RawArray("i", self._options["workers"])

        def seat(master: Arbiter, worker: Any) -> None:
            worker.scratch = self._scratch
            taken = [other.seat for other in master.WORKERS.values()]
            worker.loads, worker.seat = loads, min(range(len(loads)), key=taken.count)

        for key, value in {**self._options, "pre_fork": seat}.items():
            self.cfg.set(key, value)

    def load(self) -> object:
        return self._app


class _Master(Arbiter):  # type: ignore[misc]
    def __init__(self, application: _Application, store: ModelStore, scratch: Scratch) -> None:
        self._store, self._scratch = store, scratch
        super().__init__(application)

    def wait_for_signals(self, timeout: float = 1.0) -> Any:
        """Follow the models too: a restarted worker must inherit the last good ones."""
        self._scratch.mend()
        self._store.refresh()
        return super().wait_for_signals(min(timeout, 0.25))


class _JsonLogger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(JsonFormatter())


def _listen(host: str, port: int) -> socket.socket:
    """Bound here, since gunicorn would retry for five seconds and then log its failure."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host.strip("[]") == "::" and socket.has_dualstack_ipv6()  # IPv4 too.
        return socket.create_server(
            (host.strip("[]"), port), family=family, backlog=2048, dualstack_ipv6=both
        )
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        raise WxbError(message) from error


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))


def _announce(settings: Settings, store: ModelStore, listener: socket.socket, workers: int) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    key = "an API key is required" if settings.api_key else "no API key"
    lines = [f"Serving {store.source} at {url} ({workers} worker{'s' * (workers > 1)}, {key})"]
    for name, model in store.models.items():
        shape, mark = "×".join(map(str, model.shape)), " (default)" * (name == store.default)
        lines.append(
            f"  {name}{mark}: {len(model.labels)} classes, {shape}, version {model.version}"
        )
    click.echo("\n".join(map(printable, lines)))
