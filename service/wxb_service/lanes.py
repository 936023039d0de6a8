"""What the app and our gunicorn worker tell each other, through the WSGI environment.

The worker calls the app on its event loop, which is fastest for small requests. Only the app can
tell that a request is not small (8 KB of PNG may hold 64 megapixels), so it says so by raising
`TooSlowForLoop` before doing the work, and the worker calls it again on a thread. Other WSGI
servers set none of these keys.
"""

from typing import Any

BODY = "wxb.body"
"""The whole body, already read."""
ON_LOOP = "wxb.on_loop"
REFUSAL = "wxb.refusal"
"""An error that the worker met. The app answers, counts and logs it like any other."""
STARTED = "wxb.started"

_LOOP_SECONDS = 0.005


class TooSlowForLoop(BaseException):
    """Not an Exception, so that it passes through Flask's error handling unanswered."""


def expect_work(environ: dict[str, Any], seconds: float = 1.0) -> None:
    """Declare roughly how long the next step will take."""
    if seconds > _LOOP_SECONDS and environ.get(ON_LOOP):
        raise TooSlowForLoop
