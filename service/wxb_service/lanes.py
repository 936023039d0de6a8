"""What the app and our gunicorn worker tell each other, through the WSGI environment.

The worker has three lanes: its event loop for small requests, and a thread each for medium and for
large ones. Only the app can tell how large a request is (8 KB of PNG may hold 64 megapixels), so it
raises `TooSlowForLane` before doing the work, and the worker calls it again in the next lane.
Other WSGI servers set none of these keys.
"""

import math
from time import perf_counter
from typing import Any

BODY = "wxb.body"
"""The whole body, already read."""
DEADLINE = "wxb.deadline"
"""When the request should be out of this lane."""
REFUSAL = "wxb.refusal"
"""An error that the worker met. The app answers, counts and logs it like any other."""
STARTED = "wxb.started"

LOOP_SECONDS = 0.01
MEDIUM_SECONDS = 0.1


class TooSlowForLane(BaseException):
    """Not an Exception, so that it passes through Flask's error handling unanswered."""


def expect_work(environ: dict[str, Any], seconds: float) -> None:
    """Declare roughly how long the next step will take."""
    if perf_counter() + seconds > environ.get(DEADLINE, math.inf):
        raise TooSlowForLane
