"""The system's own Firefox, driven by its Marionette protocol: JSON, after a length and a colon."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.processes import eventually

# A dead proxy keeps it from calling home. Loopback addresses bypass that.
PREFERENCES = {
    "marionette.port": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.proxy.type": 1,
    "network.proxy.failover_direct": False,
    **{f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")},
    **{f"network.proxy.{kind}_port": 1 for kind in ("http", "ssl")},
}


@contextmanager
def firefox(program, profile):
    """Gives a function that sends one WebDriver command, and returns its value."""
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(eventually(lambda: file.exists() and file.read_text(), seconds=90))
            stream = socket.create_connection(("127.0.0.1", port), timeout=90).makefile("rwb")

            def receive():
                return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1), b":")))))

            def send(name, **parameters):
                message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                stream.write(b"%d:%s" % (len(message), message))
                stream.flush()
                *_, error, result = receive()
                assert not error, error
                return result.get("value")

            receive()
            send("NewSession")
            yield send
        finally:
            process.terminate()
