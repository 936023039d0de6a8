"""One worker's way into the WSGI app.

Each request runs once, top to bottom, in a greenlet. It pauses when its route hands a job to the
scheduler, so the requests that arrive together are decoded, scored and answered together. A small
request that arrives alone runs straight through.
"""

import asyncio
import io
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import flask
from greenlet import getcurrent, greenlet
from msgspec import Struct

from wxb_service import keys
from wxb_service.context import service_of
from wxb_service.scheduler import Job
from wxb_service.scheduler.lanes import LOOP_SECONDS, Scheduler, Task, overloaded

Environ = dict[str, Any]

_URGENT = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/metrics"}
_TOGETHER = 64
_MOST_WAIT_SECONDS = 1


class Reply(Struct, frozen=True, gc=False):
    status: str
    headers: list[tuple[str, str]]
    body: bytes | Iterator[bytes]
    """With no Content-Length, it is made piece by piece as the client takes it."""


Deliver = Callable[[Reply], None]


class Gateway:
    def __init__(self, app: flask.Flask, most_extra_bytes: float) -> None:
        self._app, self._metrics = app, service_of(app).metrics
        self._loop, self._main = asyncio.get_running_loop(), getcurrent()
        self._scheduler = Scheduler(self._resume, most_extra_bytes)
        self._waiting: deque[tuple[Environ, Deliver]] = deque()
        self._replies: deque[tuple[Deliver, Reply]] = deque()
        self._idle: list[greenlet] = []
        self._is_due = False
        self._seconds_each = 0.0
        """The loop's recent time for a request."""

    def submit(self, environ: Environ, deliver: Deliver, is_alone: bool = False) -> None:
        """`deliver` is called on the loop. Probes and refusals go to the front.

        The work starts once the loop has read what else has arrived. If the client `is_alone`,
        nothing else can have, so it starts at once and may be done before this returns.
        """
        environ[keys.STARTED] = perf_counter()
        if environ["PATH_INFO"] in _URGENT:
            self._waiting.appendleft((environ, deliver))
        elif len(self._waiting) * self._seconds_each > _MOST_WAIT_SECONDS:
            environ.setdefault(keys.REFUSAL, overloaded())
            self._waiting.appendleft((environ, deliver))
        else:
            self._waiting.append((environ, deliver))
        if is_alone and not self._is_due:
            self._is_due = True
            self._turn()
        else:
            self._wake()

    def close(self) -> None:
        self._scheduler.close()
        self._idle.clear()

    def _wake(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        """A few milliseconds of work. Then the loop listens again, so that a probe is heard."""
        try:
            self._work()
        finally:  # Whatever went wrong, the other requests get their turns.
            self._is_due = False
            if self._waiting or self._replies:
                self._wake()

    def _work(self) -> None:
        scheduler, start, count = self._scheduler, perf_counter(), 0
        while self._waiting and count < _TOGETHER:
            runner = self._idle.pop() if self._idle else greenlet(self._serve)
            if task := runner.switch(self._waiting.popleft()):
                scheduler.submit(task)
            count += 1
            if perf_counter() - start + scheduler.planned > LOOP_SECONDS:
                break
        scheduler.run_ready()
        self._metrics.publish_counts()  # First, or a worker's death could lose a given answer's.
        while self._replies:
            deliver, reply = self._replies.popleft()
            deliver(reply)
        self._metrics.publish_seconds()
        if self._waiting:
            self._seconds_each += 0.1 * (
                (perf_counter() - start) / max(1, count) - self._seconds_each
            )

    def _resume(self, task: Task) -> None:
        task.owner.switch()
        self._wake()

    def _serve(self, request: tuple[Environ, Deliver]) -> None:
        """A greenlet's life. It keeps one app context, which saves Flask making one a request."""
        with self._app.app_context():
            while True:
                reply = self._call(request[0])
                self._replies.append((request[1], reply))
                del request, reply
                if len(self._idle) >= 2 * _TOGETHER:
                    return
                self._idle.append(getcurrent())
                request = self._main.switch(None)

    def _pause(self, job: Job[Any], environ: Environ) -> Any:
        self._scheduler.begin(task := Task(job, environ, getcurrent()), bool(self._waiting))
        if not task.done:
            self._main.switch(task)
        try:
            if task.error:
                raise task.error
            return task.result
        finally:
            task.error = None  # Its traceback holds this frame, and so the body, in a cycle.

    def _call(self, environ: Environ) -> Reply:
        started: list[Any] = []
        environ["wsgi.input"], environ[keys.SCHEDULE] = io.BytesIO(environ[keys.BODY]), self._pause
        pieces = self._app(environ, lambda *given: started.append(given))  # type: ignore[arg-type]
        status, headers = started[-1][:2]
        del environ["wsgi.input"]
        environ[keys.BODY] = b""
        if keys.STREAM_BYTES in environ:
            return Reply(status, headers, iter(pieces))
        body = b"".join(pieces)
        if hasattr(pieces, "close"):
            pieces.close()
        return Reply(status, headers, body)
