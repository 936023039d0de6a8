"""Load from wrk, with every answer checked."""

import subprocess
from dataclasses import dataclass

import requests

from bench.common import HERE, WORK
from bench.workloads import Workload


@dataclass(frozen=True)
class Load:
    requests: int
    images_a_second: float
    p50_ms: float
    p99_ms: float
    refused: int


def verify(url: str, work: Workload) -> None:
    """Each request gets its own right answer. This also warms the server up."""
    for index, body in enumerate(work.bodies):
        answer = requests.post(url + work.path, body, headers=work.headers, timeout=60).content
        assert work.matches(answer)[index], f"{url} gave a wrong answer"


def load(
    url: str,
    work: Workload,
    connections: int,
    seconds: int,
    checked: bool = True,
    may_refuse: bool = False,
) -> Load:
    """wrk cannot pair answers with requests, so here each must be right for one of them."""
    sent, received = WORK / "requests", WORK / "answers"
    headers = "".join(f"{name}: {value}\r\n" for name, value in work.headers.items())
    with sent.open("wb") as file:
        for body in work.bodies:
            head = f"POST {work.path} HTTP/1.1\r\nHost: localhost\r\n{headers}"
            head += f"Content-Length: {len(body)}\r\n\r\n"
            file.write(b"%d\n%s%s" % (len(head) + len(body), head.encode(), body))
    options = f"-t1 -c{connections} -d{seconds} --timeout 30".split()
    printed = subprocess.check_output(
        ["wrk", *options, "-s", HERE / "load.lua", url, sent, received]
    )
    count, microseconds, p50, p99, errors, refused = map(float, printed.splitlines()[-1].split())
    errors, count = errors + refused * (not may_refuse), count - refused
    assert count and not errors, f"{url}: {errors:g} of {count:g} requests failed"
    with received.open("rb") as answers:
        while checked and (length := answers.readline()):
            answer = answers.read(int(length))
            assert b'"overloaded"' in answer or work.matches(answer).any(), (
                f"{url} gave a wrong answer"
            )
    return Load(
        int(count),
        count * work.expected.shape[1] / microseconds * 1e6,
        p50 / 1e3,
        p99 / 1e3,
        int(refused),
    )
