"""A job is a generator. It does its work between yields, and each yield is one of three things:

- `Expect`, to say what the rest costs. The scheduler may move the job to a thread, or refuse it.
- `Classify`, to have a picture scored, perhaps together with other requests' pictures.
- None, to let other jobs have a turn.
"""

from collections.abc import Generator
from typing import Any, TypeVar

from msgspec import Struct

from wxb.images import Picture
from wxb.model import Model
from wxb.results import Prediction

T = TypeVar("T")


class Expect(Struct, frozen=True, gc=False):
    seconds: float
    extra_bytes: int = 0
    """What the job holds meanwhile, beyond the request's body."""


class Classify(Struct, frozen=True, gc=False):
    model: Model
    picture: Picture
    top_k: int | None

    def alone(self) -> Prediction:
        return self.model.classify([self.picture], self.top_k)[0]


Step = Expect | Classify | None
Job = Generator[Step, Any, T]


def run_through(job: Job[T]) -> T:
    reply = None
    try:
        while True:
            step = job.send(reply)
            reply = step.alone() if isinstance(step, Classify) else None
    except StopIteration as finished:
        result: T = finished.value
        return result
