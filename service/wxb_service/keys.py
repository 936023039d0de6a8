"""What our gunicorn worker and the app tell each other, through the WSGI environment.

Other WSGI servers set none of these.
"""

BODY = "wxb.body"
"""The whole body, already read."""
REFUSAL = "wxb.refusal"
"""An error that the worker met. The app answers, counts and logs it like any other."""
STARTED = "wxb.started"
"""When the request's last byte arrived."""
SCHEDULE = "wxb.schedule"
"""Takes a job and this environment. Pauses the request until the job is done."""
HUNG_UP = "wxb.hung_up"
"""The client has closed its side, and has most likely gone."""
KEEP_ALIVE = "wxb.keep_alive"
STREAM_BYTES = "wxb.stream_bytes"
"""From the app: the memory that a streamed answer holds until its end."""
