"""One worker's way into the WSGI app: on the event loop if quick, else on the one slow thread."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple
from wsgiref.types import WSGIApplication

from wxb.errors import WxbError
from wxb_service import lanes
from wxb_service.settings import MIB, Settings

SMALL_BODY = 64 * 1024
"""A body up to this size is always admitted, so large uploads cannot lock small requests out."""
_LOOP_BODY = 256 * 1024
_MAX_WAITING = 256
_MAX_WAIT_SECONDS = 30

Environ = dict[str, Any]


class Reply(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    body: bytes


def overloaded() -> WxbError:
    return WxbError("The service is busy. Try again in a moment.", "overloaded", 503)


class Gateway:
    def __init__(self, app: WSGIApplication, settings: Settings) -> None:
        self._app = app
        self._budget = max(settings.upload_memory_mb * MIB, settings.limits.request_bytes)
        self.held = 0
        """Bytes of bodies, in and out, that the worker's connections hold now."""
        self._waiting = 0
        # One thread, so that a worker never holds more than one large decoded picture.
        self._slow_lane = ThreadPoolExecutor(1, thread_name_prefix="wxb-slow")

    def has_room(self, size: int) -> bool:
        return self.held + size <= self._budget

    def answer(self, environ: Environ, later: Callable[[Reply], None]) -> Reply | None:
        """The reply, or None if it will be passed to `later`."""
        environ[lanes.STARTED] = perf_counter()
        if len(environ[lanes.BODY]) <= _LOOP_BODY:
            try:
                return self._call({**environ, lanes.ON_LOOP: True})
            except lanes.TooSlowForLoop:
                pass
        if self._waiting >= _MAX_WAITING or not self.has_room(0):
            return self._call({**environ, lanes.REFUSAL: overloaded()})

        def finished(job: asyncio.Future[Reply]) -> None:
            self._waiting -= 1
            later(job.result())

        self._waiting += 1
        job = asyncio.get_running_loop().run_in_executor(self._slow_lane, self._call_late, environ)
        job.add_done_callback(finished)
        return None

    def close(self) -> None:
        self._slow_lane.shutdown(wait=False, cancel_futures=True)

    def _call_late(self, environ: Environ) -> Reply:
        if perf_counter() - environ[lanes.STARTED] > _MAX_WAIT_SECONDS:
            environ[lanes.REFUSAL] = overloaded()
        return self._call(environ)

    def _call(self, environ: Environ) -> Reply:
        started: list[Any] = []

        def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
            started[:] = status, headers

        environ["wsgi.input"] = io.BytesIO(environ[lanes.BODY])
        chunks = self._app(environ, start_response)
        try:
            body = b"".join(chunks)
        finally:
            if hasattr(chunks, "close"):
                chunks.close()
            environ.clear()  # An error's traceback can hold it, and the body, until a collection.
        return Reply(started[0], started[1], body)
