"""Encoding on a Dask cluster.

Its workers get the encoder once, and then files' bytes, so they need no shared disk and no hub. The
scheduler keeps each task's bytes until it is done, so a lost worker's tasks are simply done again.
"""

import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from wxb.errors import ImageError, WxbError
from wxb.images import read_bytes
from wxb_trainer.datasets.parts import Source, Sources
from wxb_trainer.encoding.workers import Run, Work
from wxb_trainer.progress import note

_CONNECT_SECONDS, _LONELY_SECONDS = 10, 120
_MOST_IN_FLIGHT = 256

warnings.filterwarnings("ignore", "Sending large graph")  # Its size is the photos, as intended.


class _Holder(WorkerPlugin):  # type: ignore[misc]
    """Dask gives it to every worker, also to those that join later."""

    def __init__(self, encoding: Any) -> None:
        self.encoding, self._version = encoding, version("wxb")

    def setup(self, worker: Any) -> None:
        if version("wxb") != self._version:
            raise WxbError(f"a worker has wxb {version('wxb')}, and this machine {self._version}")
        threadpool_limits(1)


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address

    def __enter__(self) -> Self:
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            message = (
                f"No Dask scheduler answers at {self._address} ({error}). See docs/cluster.md."
            )
            raise WxbError(message, "cluster_failed") from error
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def in_flight(self) -> int:
        """Enough that no thread waits for the network, and few enough to bound the memory."""
        return min(_MOST_IN_FLIGHT, max(8, 3 * self._threads()))

    @contextmanager
    def given(self, encoding: Any) -> Iterator[Run]:
        name = f"wxb-{uuid.uuid4().hex}"

        def run(work: Work, sources: Sources) -> Any:
            contents = sources if isinstance(sources, np.ndarray) else [*map(_content, sources)]
            with self._clear_errors():
                task = _Task(name, work, contents)
                return self._result(self._client.submit(task, key=f"wxb-{uuid.uuid4().hex}"))

        with self._clear_errors():
            if not self._threads():
                note(f"Waiting for workers to join {self._address}.")
            self._client.register_plugin(_Holder(encoding), name)
        try:
            yield run
        finally:
            with suppress(Exception):  # The scheduler may be gone.
                self._client.unregister_worker_plugin(name)

    def _result(self, future: Any) -> Any:
        last_seen = time.monotonic()
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=5)
            if self._threads():
                last_seen = time.monotonic()
            elif time.monotonic() > last_seen + _LONELY_SECONDS:
                raise OSError(f"it has had no worker for {_LONELY_SECONDS} seconds")

    def _threads(self) -> int:
        with self._clear_errors():
            return sum(self._client.nthreads().values())

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except WxbError:
            raise
        except (Exception, CancelledError) as error:
            cause = (
                "one piece of work killed several workers"
                if isinstance(error, KilledWorker)
                else repr(error)
            )
            raise WxbError(
                f"The cluster at {self._address} failed: {cause}. Its scheduler and workers need "
                "the same wxb as this machine. Run this again to go on from the cached features.",
                "cluster_failed",
            ) from error


class _Task:
    """One object, so that Dask does not search each argument for keys of its own."""

    def __init__(self, holder: str, work: Work, contents: Any) -> None:
        self._holder, self._work, self._contents = holder, work, contents

    def __call__(self) -> Any:
        return self._work(get_worker().plugins[self._holder].encoding, self._contents)


def _content(source: Source) -> Source | ImageError:
    try:
        return read_bytes(source) if isinstance(source, str) else source
    except ImageError as error:
        return error.bare()
