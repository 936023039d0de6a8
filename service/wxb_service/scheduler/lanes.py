"""The scheduler: small jobs run together on the event loop, and larger ones on two threads.

One thread takes short jobs, such as a photo, and the other long ones. Each gives its jobs turns of
a few hundredths of a second, so none waits for the whole of another. Since a job has its thread to
itself during a turn, a worker decodes only one very large picture at a time.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from wxb.errors import WxbError
from wxb.model import Model
from wxb_service import keys
from wxb_service.scheduler.steps import Classify, Expect, Job, Step

LOOP_SECONDS = 0.004
"""The most that a job may cost on the loop, and that the loop works before it listens again."""
PATIENCE_SECONDS = 20
"""Within the client's time-out of 30, and the 25 that a shutdown allows."""
_SHORT_SECONDS, _SHORT_BACKLOG_SECONDS = 0.15, 3
_TURN_SECONDS = 0.05


def overloaded() -> WxbError:
    return WxbError("The service is busy. Try again in a moment.", "overloaded", 503)


class Task:
    """A job on its way. In the end it has a `result` or an `error`."""

    __slots__ = (
        "done",
        "environ",
        "error",
        "extra_bytes",
        "job",
        "left",
        "owner",
        "result",
        "spent",
        "step",
    )

    def __init__(self, job: Job[Any], environ: dict[str, Any], owner: Any) -> None:
        self.job, self.environ, self.owner = job, environ, owner
        self.step: Step = None
        self.result: Any = None
        self.error: Exception | None = None
        self.done = False
        self.left = self.spent = 0.0
        """Seconds: those still expected, and those used since they were."""
        self.extra_bytes = 0

    @property
    def is_small(self) -> bool:
        return self.left <= LOOP_SECONDS and not self.extra_bytes

    def advance(self, reply: Any = None) -> None:
        """Run the job up to its next yield."""
        try:
            self.step = step = self.job.send(reply)
        except StopIteration as finished:
            self.result, self.done = finished.value, True
        except Exception as error:
            self.fail(error)
        else:
            if type(step) is Expect:
                self.left, self.extra_bytes = step.seconds, step.extra_bytes

    def advance_alone(self) -> None:
        try:
            reply = self.step.alone() if isinstance(self.step, Classify) else None
        except Exception as error:
            self.fail(error)
        else:
            self.advance(reply)

    def fail(self, error: Exception) -> None:
        self.error, self.done, self.step = error, True, None
        self.job.close()


@dataclass
class _Lane:
    longest: float
    """The most seconds for one job."""
    most_backlog: float
    backlog: float = 0.0
    thread: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, 1))


class Scheduler:
    """All its methods are for the loop's thread. `finish` gets each task when it is done."""

    def __init__(self, finish: Callable[[Task], None], most_extra_bytes: float) -> None:
        self._finish, self._most_extra_bytes = finish, most_extra_bytes
        self._short = _Lane(_SHORT_SECONDS, _SHORT_BACKLOG_SECONDS)
        self._long = _Lane(PATIENCE_SECONDS, PATIENCE_SECONDS)
        self._ready: list[Task] = []
        self._extra_bytes = 0
        self.planned = 0.0
        """The seconds that `run_ready` is expected to take."""

    def begin(self, task: Task, has_company: bool) -> None:
        """Run a job until it names its cost. Unless it is done by then, `submit` it next.

        A small job with no others to be scored with runs on to its end, and so need not pause.
        """
        task.advance()
        if not (has_company or self._ready):
            overdue = perf_counter() + LOOP_SECONDS
            while not task.done and task.is_small and perf_counter() < overdue:
                task.advance_alone()

    def submit(self, task: Task) -> None:
        if task.done or task.is_small:
            self.planned += task.left if type(task.step) is Expect else 0
            self._ready.append(task)
        elif not self._admit(task):
            self._ready.append(task)

    def run_ready(self) -> None:
        """Take all the loop's jobs one step on, again and again: like work is quicker together."""
        finished: list[Task] = []
        overdue = perf_counter() + self.planned + 5 * LOOP_SECONDS
        while tasks := self._ready:
            self._ready = []
            together: dict[tuple[Model, int | None], list[Task]] = {}
            for task in tasks:
                if not task.done and type(task.step) is not Classify:
                    if perf_counter() > overdue:  # Some file was far slower than its header let on.
                        self._queue(task, self._short)
                        continue
                    task.advance()
                if task.done:
                    finished.append(task)
                elif type(step := task.step) is Classify:
                    together.setdefault((step.model, step.top_k), []).append(task)
                else:
                    self.submit(task)
            for (model, top_k), group in together.items():
                self._classify(model, top_k, group)
        self.planned = 0.0
        for task in finished:
            self._finish(task)

    def close(self) -> None:
        for lane in self._short, self._long:
            lane.thread.shutdown(wait=False, cancel_futures=True)

    def _classify(self, model: Model, top_k: int | None, group: list[Task]) -> None:
        try:
            predictions = model.classify([task.step.picture for task in group], top_k)  # type: ignore[union-attr]
        except Exception:  # Each is tried by itself, so that one bad image fails only its request.
            for task in group:
                task.advance_alone()
        else:
            for task, prediction in zip(group, predictions, strict=True):
                task.advance(prediction)
        self._ready += group

    def _admit(self, task: Task) -> bool:
        """Queue a job whose cost is now known, or else fail it at once. True if it was queued."""
        lane = self._short if task.left <= self._short.longest else self._long
        if task.left > lane.longest:
            message = (
                f"This request would take about {task.left:,.0f} seconds, and the limit is "
                f"{lane.longest}. Send fewer images at a time."
            )
            task.fail(WxbError(message, "request_too_large", 413))
        elif lane.backlog + task.left > lane.most_backlog or (
            task.extra_bytes and self._extra_bytes + task.extra_bytes > self._most_extra_bytes
        ):
            task.fail(overloaded())
        else:
            task.spent = 0.0
            self._queue(task, lane)
            return True
        return False

    def _queue(self, task: Task, lane: _Lane) -> None:
        """From here the task is the thread's, and the caller must not look at it again."""
        seconds, extra_bytes = max(task.left, LOOP_SECONDS), task.extra_bytes
        lane.backlog += seconds
        self._extra_bytes += extra_bytes
        loop = asyncio.get_running_loop()

        def after_turn() -> None:
            lane.backlog -= seconds
            self._extra_bytes -= extra_bytes
            if not task.done and type(task.step) is not Expect:
                self._queue(task, self._long if task.spent > 3 * _SHORT_SECONDS else lane)
            elif task.done or not self._admit(task):
                self._finish(task)

        def turn() -> None:
            _take_turn(task)
            loop.call_soon_threadsafe(after_turn)

        task.step = None if type(task.step) is Expect else task.step
        lane.thread.submit(turn)


def _take_turn(task: Task) -> None:
    """On a lane's thread: until the job is done, names a much higher cost, or has had its turn."""
    start, expected = perf_counter(), task.left
    waited = start - task.environ[keys.STARTED]
    # The costs were too low, or the client has left. Either way nobody will read the answer.
    if waited > 2 * PATIENCE_SECONDS or (keys.HUNG_UP in task.environ and waited > 1 + task.spent):
        task.fail(overloaded())
    # A picture that is decoded at last does not wait behind another just to be scored.
    while not task.done and (perf_counter() < start + _TURN_SECONDS or type(task.step) is Classify):
        task.advance_alone()
        if type(task.step) is Expect and task.left > max(expected, _TURN_SECONDS):
            return
    seconds = perf_counter() - start
    task.spent += seconds
    task.left = max(0.0, task.left - seconds)
