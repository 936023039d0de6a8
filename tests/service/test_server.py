"""The gunicorn worker against slow, rude and greedy clients."""

import os
import select
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
from hypothesis import given, settings
from PIL import Image

from tests import raw_http
from tests.damage import damaged
from tests.processes import Server, eventually, refusal, wxb
from tests.raw_http import reply
from tests.samples import SHIP, encoded

PNG = SHIP.read_bytes()


def head(length=None, more=b""):
    return raw_http.head(length or len(PNG), more=more)


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def open_connections(server):
    each = (worker.net_connections() for worker in server.workers())
    return [sum(c.status != psutil.CONN_LISTEN for c in connections) for connections in each]


def test_slow_clients_are_closed_while_a_normal_one_is_served():
    with Server("--timeout", 2, "--idle-timeout", 2) as server:
        starts = [
            b"",
            head() + PNG,
            b"POST /predict HTTP/1.1\r\nX: ",
            head(10**6),
            head(more=b"Connection: close\r\n") + PNG,
        ]
        slow = [server.connect(starts[n % 5]) for n in range(200)]
        eventually(lambda: sum(open_connections(server)) >= 200)

        def all_closed():
            assert server.post("/predict", PNG).json()["label"] == "ship"
            for connection in slow[2::5] + slow[3::5] + slow[4::5]:
                with suppress(OSError):
                    connection.send(b"x")
            return sum(open_connections(server)) <= 1

        eventually(all_closed, seconds=15)
        assert server.metric("wxb_errors_total", code="request_timeout") == 80


def test_a_slow_but_steady_upload_outlasts_the_timeout():
    body = PNG + bytes(300_000)
    with Server("--timeout", 1) as server, server.connect(head(len(body))) as connection:
        for start in range(0, len(body), 20_000):
            connection.sendall(body[start : start + 20_000])
            time.sleep(0.1)
        assert reply(connection).status == 200


@pytest.mark.parametrize(
    ("start", "drip"),
    [(head() + PNG, b"\r\n"), (head(2**24) + bytes(2**23), b"x")],
    ids=["blank lines", "after a fast start"],
)
def test_dripping_bytes_buys_no_time(start, drip):
    with Server("--timeout", 1, "--idle-timeout", 1) as server, server.connect(start) as connection:

        def closed():
            with suppress(OSError):
                connection.send(drip)
            return sum(open_connections(server)) == 0

        eventually(lambda: sum(open_connections(server)) == 1)
        eventually(closed, seconds=6)


def test_a_large_upload_without_the_key_is_refused_before_it_is_held():
    with (
        Server(WXB_API_KEY="k") as server,
        server.connect(head(2**24) + bytes(2**17)) as connection,
    ):
        assert reply(connection).status == 401


def test_work_is_dropped_for_clients_that_left_but_not_for_one_that_half_closed():
    large = encoded(Image.new("RGBA", (8000, 8000)), compress_level=9)
    with Server("--workers", 1) as server, server.connect(head(len(large)) + large) as patient:
        patient.shutdown(socket.SHUT_WR)
        time.sleep(0.1)
        for _ in range(20):
            server.connect(head(len(large)) + large).close()
        assert reply(patient).status == 200
        eventually(lambda: server.metric("wxb_requests_total", route="/predict") == 21, seconds=30)
        assert server.metric("wxb_predictions_total") < 10


def test_a_client_that_never_reads_is_dropped():
    request = b"GET /swagger/swagger-ui.css HTTP/1.1\r\nHost: x\r\n\r\n"
    with Server("--timeout", 0.5) as server, server.connect(request * 500):
        eventually(lambda: sum(open_connections(server)) == 1)
        eventually(lambda: sum(open_connections(server)) == 0, seconds=30)
        assert server.metric("wxb_requests_total", route="/swagger/<name>") < 100


def test_a_burst_of_connections_is_shared_between_workers():
    with Server() as server:
        eventually(lambda: len(server.workers()) == 2)
        time.sleep(0.5)
        connections = [server.connect() for _ in range(40)]
        eventually(lambda: sum(open_connections(server)) == len(connections))
        assert min(open_connections(server)) >= 10


def test_a_small_request_overtakes_large_decodes():
    large = encoded(Image.new("RGBA", (8000, 8000)), compress_level=9)
    medium = encoded(Image.new("RGB", (900, 900)), "JPEG")
    assert len(large) < 256 * 1024  # Only its header tells that it is heavy.
    with Server("--workers", 1) as server, server.connect(head(len(large)) + large) as heavy:
        time.sleep(0.05)
        assert server.post("/predict", PNG).ok
        assert server.post("/predict", medium).ok
        assert not select.select([heavy], [], [], 0)[0]
        assert reply(heavy).answer["resized_from"] == [8000, 8000]


def test_memory_is_bounded_when_a_hundred_clients_send_the_largest_body():
    body = PNG + bytes(32 * 2**20 - len(PNG))

    def upload(_):
        with server.connect(head(len(body))) as connection:
            with suppress(OSError):
                connection.sendall(body)
            status, answer, headers = reply(connection)
        return status, answer.get("code"), headers["Retry-After"]

    with Server() as server, ThreadPoolExecutor(100) as pool:
        results = Counter(pool.map(upload, range(100)))
        assert set(results) == {(200, None, None), (503, "overloaded", "1")}
        assert server.post("/predict", body).ok
        for worker in server.workers():
            if (status := Path(f"/proc/{worker.pid}/status")).exists():
                assert int(status.read_text().split("VmHWM:")[1].split()[0]) < 350_000


def test_small_requests_get_through_when_uploads_fill_the_memory():
    options = "--workers", 1, "--max-body-mb", 1, "--upload-memory-mb", 1
    with Server(*options) as server, server.connect(head(2**20) + bytes(2**20 - 1)) as hog:
        time.sleep(0.5)  # If the next upload came first, it is the hog that would be refused.
        eventually(lambda: server.post("/predict", PNG + bytes(200_000)).status_code == 503)
        assert server.post("/predict", PNG).ok
        hog.close()
        eventually(lambda: server.post("/predict", PNG + bytes(900_000)).ok)


def test_sigterm_finishes_the_requests_in_progress():
    with Server() as server, server.connect(head() + PNG[:100]) as busy, server.connect() as idle:
        server.process.terminate()
        assert until_closed(idle) == b""
        busy.sendall(PNG[100:])
        status, answer, headers = reply(busy)
        assert (status, answer["label"], headers["Connection"]) == (200, "ship", "close")
        busy.close()
        assert server.process.wait(10) == 0


def test_killing_a_worker_loses_only_its_requests_in_flight_and_no_counts():
    done, results = threading.Event(), Counter()

    def load():
        while not done.is_set():
            try:
                results[server.post("/predict", PNG).status_code] += 1
            except requests.RequestException:
                results["lost"] += 1

    with Server() as server, ThreadPoolExecutor(1) as pool:
        pool.submit(load)
        try:
            for _ in range(3):
                eventually(lambda: len(server.workers()) == 2)
                server.workers()[0].kill()
                time.sleep(0.7)
        finally:
            done.set()
            pool.shutdown()
        assert set(results) <= {200, "lost"}
        assert results["lost"] <= 3 < results[200]
        counted = server.metric("wxb_predictions_total", model="cifar10-softmax", label="ship")
        assert results[200] <= counted <= results.total()


def test_pipelined_requests_are_answered_in_order(bundled):
    slow = encoded(Image.new("RGB", (1000, 1000)))
    last = b"HEAD /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    with bundled.connect(head(len(slow)) + slow + head() + PNG + last) as connection:
        _, first, second, third = until_closed(connection).split(b"HTTP/1.1 200 OK")
    assert b"resized_from" in first
    assert b"resized_from" not in second
    assert third.endswith(b"\r\n\r\n")


def test_an_offer_to_upgrade_keeps_the_body(bundled):
    with bundled.connect(head(more=b"Connection: Upgrade\r\nUpgrade: h2c\r\n") + PNG) as connection:
        assert reply(connection).answer["label"] == "ship"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 hello", 400),
        (head(more=b"Transfer-Encoding: chunked\r\n"), 400),
        (head(more=b"Content-Length: 5\r\n"), 400),
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (head(more=b"Host: y\r\n"), 400),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000, 431),
        (b"GET / HTTP/1.1\r\n" + b"X: x\r\n" * 200 + b"\r\n", 431),
        (head(10**12, b"Expect: 100-continue\r\n"), 413),
    ],
    ids=[
        "TLS",
        "two framings",
        "two lengths",
        "no host",
        "two hosts",
        "endless header",
        "many headers",
        "huge",
    ],
)
def test_bad_http_gets_a_json_error(bundled, data, status):
    with bundled.connect(data) as connection:
        got, answer, _ = reply(connection)
    assert (got, list(answer)) == (status, ["error", "code"])


CHUNKED = (
    b"POST /predict?top_k=1 HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"2\r\n{}\r\n0\r\n\r\n"
)


@settings(max_examples=400)
@given(
    data=damaged([CHUNKED, CHUNKED * 2, head(3, b"Connection: upgrade\r\nUpgrade: x\r\n") + b"abc"])
)
def test_damaged_http_never_troubles_the_worker(bundled, data):
    with bundled.connect(data) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert b"HTTP/1.1 5" not in until_closed(connection)
    assert {entry["level"] for entry in bundled.log()} == {"info"}


def test_metric_labels_never_come_from_clients(server):
    before = server.metric("wxb_requests_total", route="(none)", status="404")
    server.get("/made-up-path")
    server.post("/models/made-up-model/predict", PNG)
    label = server.post("/predict", PNG).json()["label"]
    assert "made-up" not in server.get("/metrics").text
    assert server.metric("wxb_requests_total", route="(none)", status="404") == before + 1
    assert server.metric("wxb_predictions_total", label=label) >= 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_workers_follow_the_cpus_granted():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        with Server(WXB_WORKERS="") as server:
            assert len(server.workers()) == 1
            assert "1 worker," in server.banner
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")
def test_kubernetes_service_link_is_not_taken_for_a_port():
    with Server("--host", "127.0.0.83", WXB_PORT="tcp://127.0.0.1:80") as server:
        assert server.url == "http://127.0.0.83:8000"


def test_a_port_in_use_is_one_line(bundled):
    assert "Try another --port" in refusal(wxb("serve", "--port", bundled.port))
