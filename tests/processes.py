"""The real `wxb` command and real servers, for the tests."""

import json
import os
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests import raw_http

WXB = str(Path(sys.executable).with_name("wxb"))


def environment(**more):
    kept = {k: v for k, v in os.environ.items() if not k.startswith("WXB_") or k == "WXB_CACHE"}
    return kept | {name: str(value) for name, value in more.items()}


def wxb(*arguments, cwd=None, limits=None, command=WXB, **variables):
    def restrict():
        for name, value in limits.items():
            resource.setrlimit(name, (value, value))

    return subprocess.run(
        [command, *map(str, arguments)],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=600,
        preexec_fn=restrict if limits else None,
    )


def wxb_json(*arguments, **options):
    result = wxb(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(result):
    """The one line that a failed command ends with."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: "), result.stderr
    return result.stderr.splitlines()[-1]


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


class Server:
    """`wxb serve` with two workers on a free port."""

    def __init__(self, *arguments, cwd=None, command=WXB, **variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [command, "serve", *map(str, arguments)],
            cwd=cwd or tempfile.gettempdir(),
            env=environment(**{"WXB_PORT": "0", "WXB_WORKERS": "2", **variables}),
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        self.banner = self.process.stdout.readline()
        assert self.banner, Path(self._log.name).read_text()
        self.url = re.search(r"http://\S+", self.banner)[0]
        self.port = int(self.url.rpartition(":")[2])
        self.get("/healthz")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=40)
        self._log.close()

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=60, **options)

    def post(self, path, data=None, **options):
        return requests.post(self.url + path, data, timeout=60, **options)

    def connect(self, first=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(first)
        return connection

    def post_to_each_worker(self, path, data):
        """Both workers' answers. Connections are opened, and held, until each has taken one."""
        answers, request = {}, raw_http.post(path.encode(), data)
        with ExitStack() as held:

            def both_have_answered():
                connection = held.enter_context(self.connect(request))
                answer = raw_http.reply(connection).answer
                answers[self._worker_of(connection)] = answer
                return len(answers) == 2

            eventually(both_have_answered)
        return list(answers.values())

    def _worker_of(self, connection):
        for worker in self.workers():
            with suppress(psutil.NoSuchProcess):  # A test may just have killed it.
                if any(each.raddr == connection.getsockname() for each in worker.net_connections()):
                    return worker.pid
        raise AssertionError("no worker holds the connection")

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def log(self):
        return [json.loads(line) for line in Path(self._log.name).read_text().splitlines()]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )
