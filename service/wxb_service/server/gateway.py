"""One worker's way into the WSGI app: the lanes, and the memory that waiting requests may hold."""

import asyncio
import io
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple
from wsgiref.types import WSGIApplication

from wxb.errors import WxbError
from wxb_service import lanes
from wxb_service.auth import check_key
from wxb_service.settings import MIB, Settings

SMALL_BODY = 64 * 1024
"""A body up to this size is always admitted, so large uploads cannot lock small requests out."""
HUNG_UP = "wxb.hung_up"
"""Set on a request whose client has closed its side, and has most likely gone."""

_LOOP_BODY, _MEDIUM_BODY = 256 * 1024, 4 * MIB
_MAX_WAITING = 256
_MAX_WAIT_SECONDS = 15  # Well within the time that a shutdown allows.

Environ = dict[str, Any]


class Reply(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class _Lane:
    """One thread, so that a worker never holds more than one large decoded picture."""

    seconds: float
    waiting: int = 0
    thread: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, 1))


def overloaded() -> WxbError:
    return WxbError("The service is busy. Try again in a moment.", "overloaded", 503)


class Gateway:
    def __init__(self, app: WSGIApplication, settings: Settings) -> None:
        self._app, self._key = app, settings.api_key
        self._budget = max(settings.upload_memory_mb * MIB, settings.limits.request_bytes)
        self._medium, self._large = _Lane(lanes.MEDIUM_SECONDS), _Lane(math.inf)
        self.held = 0
        """Bytes of bodies, in and out, that the worker's connections hold now."""

    def admit(self, environ: Environ, size: int) -> None:
        """Raises unless a large upload may take `size` more bytes."""
        if self._key:
            check_key(environ, self._key)
        if self.held + size > self._budget:
            raise overloaded()

    def answer(self, environ: Environ, later: Callable[[Reply], None]) -> Reply | None:
        """The reply, or None if it will be passed to `later`."""
        environ[lanes.STARTED], size = perf_counter(), len(environ[lanes.BODY])
        if size <= _LOOP_BODY and (reply := self._call(environ, lanes.LOOP_SECONDS)):
            return reply
        self._queue(self._medium if size <= _MEDIUM_BODY else self._large, environ, later)
        return None

    def close(self) -> None:
        for lane in self._medium, self._large:
            lane.thread.shutdown(wait=False, cancel_futures=True)

    def _queue(self, lane: _Lane, environ: Environ, later: Callable[[Reply], None]) -> None:
        def finished(job: asyncio.Future[Reply | None]) -> None:
            lane.waiting -= 1
            if reply := job.result():
                later(reply)
            else:
                self._queue(self._large, environ, later)

        loop = asyncio.get_running_loop()
        if lane.waiting >= _MAX_WAITING or self.held > self._budget:
            job = loop.create_future()
            job.set_result(self._call({**environ, lanes.REFUSAL: overloaded()}, math.inf))
        else:
            job = loop.run_in_executor(lane.thread, self._call_late, environ, lane.seconds)
        lane.waiting += 1
        job.add_done_callback(finished)

    def _call_late(self, environ: Environ, seconds: float) -> Reply | None:
        patience = 1 if HUNG_UP in environ else _MAX_WAIT_SECONDS
        if perf_counter() - environ[lanes.STARTED] > patience:
            environ = {**environ, lanes.REFUSAL: overloaded()}
        return self._call(environ, seconds)

    def _call(self, request: Environ, seconds: float) -> Reply | None:
        """None if the app finds that it needs more than `seconds`."""
        started: list[Any] = []

        def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
            started[:] = status, headers

        environ = request.copy()
        environ["wsgi.input"] = io.BytesIO(environ[lanes.BODY])
        environ[lanes.DEADLINE] = perf_counter() + seconds
        try:
            chunks = self._app(environ, start_response)
            body = b"".join(chunks)
            if hasattr(chunks, "close"):
                chunks.close()
        except lanes.TooSlowForLane:
            return None
        finally:
            environ.clear()  # An error's traceback can hold it, and the body, until a collection.
        return Reply(started[0], started[1], body)
