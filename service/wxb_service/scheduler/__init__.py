"""Where and when a request's work is done.

A route describes its work as a job (`jobs`) and hands it over once, with `perform`. Under
`wxb serve` the scheduler (`lanes`) runs it by what it will cost (`costs`). Elsewhere it just runs.
"""

from typing import Any, TypeVar

from wxb_service import keys
from wxb_service.scheduler.steps import Classify, Expect, Job, run_through

__all__ = ["Classify", "Expect", "Job", "perform"]

T = TypeVar("T")


def perform(job: Job[T], environ: dict[str, Any]) -> T:
    schedule = environ.get(keys.SCHEDULE)
    result: T = schedule(job, environ) if schedule else run_through(job)
    return result
