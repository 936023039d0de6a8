"""One worker under more work than it can do. Nothing here is timed closely: bench/ does that."""

import asyncio
import base64
import gzip
import json
import os
import select
import shutil
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from PIL import Image
from werkzeug.test import EnvironBuilder

import wxb
from tests.processes import Server, eventually
from tests.raw_http import post, reply
from tests.samples import (
    RGB,
    SHIP,
    blobs,
    encoded,
    encoder_graph,
    formula,
    model_bytes,
    noise,
    scores_in,
)
from wxb_service import create_app, keys
from wxb_service.context import service_of
from wxb_service.scheduler import Expect
from wxb_service.scheduler.lanes import Scheduler, Task
from wxb_service.server.gateway import Gateway
from wxb_trainer import train

PNG = SHIP.read_bytes()


def batch_of(count, file=PNG):
    return json.dumps({"images": [base64.b64encode(file).decode()] * count}).encode()


def on_its_own_loop(coroutine):
    thread = threading.Thread(target=asyncio.run, args=[coroutine])  # Playwright has this one's.
    thread.start()
    thread.join()


def peak_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """A model that takes some hundredths of a second for each image, on a tiny input."""
    onnx = pytest.importorskip("onnx")

    def enlarge(model):
        scales = onnx.numpy_helper.from_array(np.float32([1, 1, 250, 250]), "scales")
        model.graph.initializer.append(scales)
        model.graph.node[0].input[0] = "large"
        model.graph.node.insert(
            0, onnx.helper.make_node("Resize", ["image", "", "scales"], ["large"], mode="linear")
        )

    folder = tmp_path_factory.mktemp("slow")
    (folder / "e.onnx").write_bytes(encoder_graph(maps=False, edit=enlarge))
    model = train(blobs([2, 2]), features=folder / "e.onnx", reg=1, out=folder / "slow.npz").model
    start = time.perf_counter()
    model.predict(SHIP)
    return folder, time.perf_counter() - start


def test_requests_that_arrive_together_get_their_own_answers(models):
    bodies = [encoded(noise(*RGB, seed=n)) for n in range(100)]
    bodies[7], bodies[8] = bodies[7][:-40], b"junk"
    with Server(models, "--default", "soft", "--workers", 1) as server:
        connections = [server.connect() for _ in bodies]
        [worker] = server.workers()
        worker.suspend()
        for n, (connection, body) in enumerate(zip(connections, bodies, strict=True)):
            connection.sendall(post(b"/predict?top_k=%d" % (3 - n % 2), body))
        worker.resume()
        for n, (status, answer, _) in enumerate(map(reply, connections)):
            assert status == {7: 400, 8: 415}.get(n, 200)
            if status == 200:
                expected = formula(models / "soft.npz", noise(*RGB, seed=n))
                assert len(answer["classes"]) == 3 - n % 2
                assert all(
                    score == pytest.approx(expected[label], abs=1e-5)
                    for label, score in scores_in(answer).items()
                )
        assert server.metric("wxb_predictions_total") == 98


def test_under_a_flood_probes_are_answered_and_the_excess_is_refused_at_once(slow):
    folder, seconds = slow
    count = min(900, int(12 / seconds))
    with Server(folder, "--workers", 1) as server:
        flood = [server.connect(post(b"/predict", PNG)) for _ in range(count)]
        assert server.get("/healthz").ok
        assert server.metric("wxb_errors_total", code="overloaded") > 0
        assert len(select.select(flood, [], [], 0)[0]) < count  # The probes overtook the work.
        statuses = Counter(reply(connection).status for connection in flood)
        assert set(statuses) == {200, 503}
        # The time in the queue is part of a request's duration.
        assert (
            server.metric("wxb_request_duration_seconds_sum", route="/predict")
            > 3 * seconds * statuses[200]
        )


def test_a_probe_overtakes_a_flood_of_small_requests():
    with Server("--workers", 1, "--default", "cifar10-patches") as server:
        [worker] = server.workers()
        worker.suspend()
        flood = [server.connect(post(b"/predict", PNG)) for _ in range(900)]
        probe = server.connect(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        worker.resume()
        assert reply(probe).status == 200
        worker.suspend()
        answered = len(select.select(flood, [], [], 0)[0])
        worker.resume()
        assert answered < 450
        assert {reply(connection).status for connection in flood} <= {200, 503}


def test_photos_overtake_a_long_batch_and_too_long_a_one_is_refused(slow):
    folder, seconds = slow
    with Server(folder, "--workers", 1, "--max-images", 20_000) as server:
        tiny = encoded(noise(2, 2, 3))
        long = server.connect(post(b"/predict/batch", batch_of(int(5 / seconds), tiny)))
        time.sleep(0.3)
        for size in (640, 480), (6000, 4000):
            assert server.post("/predict", encoded(Image.new("RGB", size))).ok
        refused = server.post("/predict/batch", batch_of(int(100 / seconds), tiny))
        assert (refused.status_code, "fewer images" in refused.json()["error"]) == (413, True)
        assert not select.select([long], [], [], 0)[0]
        assert reply(long).status == 200


def test_the_client_sizes_its_batches_to_the_model(slow):
    folder, seconds = slow
    with (
        Server(folder) as server,
        wxb.Client(server.url, timeout=max(2, 40 * seconds), retries=0) as client,
    ):
        results = client.predict_batch([PNG] * int(1.5 * client.timeout / seconds), batch_size=1024)
    assert {type(each) for each in results} == {wxb.Prediction}


@pytest.mark.skipif(not Path("/proc").exists(), reason="needs /proc")
def test_answers_that_nobody_reads_cost_little_and_block_no_one(tmp_path):
    labels = [f"a rather long name of class {n}" for n in range(1000)]
    (tmp_path / "m.npz").write_bytes(model_bytes(labels=labels, shape=(4, 4, 3)))
    request = post(b"/predict/batch", batch_of(1024, encoded(noise(4, 4, 3))))
    with Server(tmp_path, "--workers", 1) as server:
        idle = []
        for _ in range(30):
            idle.append(server.connect(request))
            assert idle[-1].recv(12) == b"HTTP/1.1 200"
        assert server.post("/predict", encoded(noise(400, 400, 3))).ok
        assert server.get("/metrics").ok
        assert peak_megabytes(server.workers()[0]) < 300
        answer = server.post("/predict/batch", batch_of(100, encoded(noise(4, 4, 3)))).json()
        alone = server.post("/predict", encoded(noise(4, 4, 3))).json()
        assert len(answer["predictions"]) == 100
        assert scores_in(answer["predictions"][-1]) == pytest.approx(scores_in(alone), abs=1e-5)
        with server.connect(
            request.replace(b"HTTP/1.1", b"HTTP/1.0", 1).replace(b"batch", b"batch?top_k=40")
        ) as old:
            assert len(reply(old).answer["predictions"]) == 1024


def test_touching_model_files_loads_nothing(tmp_path):
    for n in range(10):
        (tmp_path / f"{n}.npz").write_bytes(model_bytes(n, labels=[*map(str, range(500))]))
    with Server(tmp_path, "--workers", 1) as server:
        family = [psutil.Process(server.process.pid), *server.workers()]
        before = sum(each.memory_full_info().pss for each in family)
        for file in tmp_path.iterdir():
            file.touch()
        time.sleep(1.5)
        assert sum(each.memory_full_info().pss for each in family) < before + 20e6
        assert sum(entry["event"] == "model_loaded" for entry in server.log()) == 10


def test_an_encoder_is_started_in_the_workers_only_and_one_that_cannot_run_never_goes_live(
    slow, tmp_path
):
    import onnx

    shutil.copy(slow[0] / "slow.npz", tmp_path)
    with np.load(tmp_path / "slow.npz") as file:
        arrays = dict(file)
    graph = onnx.load_from_string(arrays["encoder"].tobytes())
    next(node for node in graph.graph.node if node.op_type == "Relu").op_type = "Log"
    with Server(tmp_path, "--workers", 1) as server:

        def has_runtime(process):
            return any("onnxruntime" in each.path for each in process.memory_maps())

        assert has_runtime(server.workers()[0])
        assert not has_runtime(psutil.Process(server.process.pid))
        version = server.post("/predict", PNG).json()["version"]
        np.savez(
            tmp_path / "slow.npz",
            **arrays | {"encoder": np.frombuffer(graph.SerializeToString(), "u1")},
        )
        eventually(lambda: any("not finite" in entry.get("error", "") for entry in server.log()))
        assert server.post("/predict", PNG).json()["version"] == version


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_the_service_outlives_its_scratch_folder():
    with Server("--workers", 1) as server:
        assert server.post("/predict", PNG).ok
        [worker] = server.workers()
        [folder] = {Path(f.path).parent for f in worker.open_files() if f.path.endswith(".db")}
        shutil.rmtree(folder)
        assert server.post("/models/cifar10-svm/predict", b"junk").status_code == 415
        eventually(
            lambda: server.post("/predict", PNG).ok and server.metric("wxb_predictions_total")
        )
        shutil.rmtree(folder)
        worker.kill()
        assert server.post("/predict", PNG).ok
        assert server.process.poll() is None
    assert not folder.exists()


def test_compressed_bodies_count_for_what_they_unpack_to():
    body = gzip.compress(encoded(Image.new("RGB", (3000, 3000))) + bytes(30 * 2**20))
    headers = {"Content-Encoding": "gzip"}
    with Server("--workers", 1) as server, ThreadPoolExecutor(40) as pool:
        statuses = set(
            pool.map(
                lambda _: server.post("/predict", body, headers=headers).status_code, range(40)
            )
        )
        assert 200 in statuses <= {200, 503}
        assert peak_megabytes(server.workers()[0]) < 500


def test_both_kinds_of_address_reach_a_service_on_all_of_them():
    if not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    with Server("--host", "::") as server:
        assert requests.get(f"http://127.0.0.1:{server.port}/readyz", timeout=30).ok


def test_http_1_0_needs_no_host_and_is_sent_no_100_continue(bundled):
    with bundled.connect(
        b"POST /predict HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(PNG)
    ) as connection:
        threading.Timer(0.3, connection.sendall, [PNG]).start()
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_job_that_ends_before_the_loop_looks_again_is_finished_once(monkeypatch):
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda _, turn: turn())

    def job():
        yield Expect(0.1)
        yield Expect(1)
        return "answer"

    finished = []

    async def run():
        scheduler = Scheduler(finished.append, 0)
        scheduler.submit(Task(job(), {keys.STARTED: time.perf_counter()}, None))
        for _ in range(5):
            scheduler.run_ready()
            await asyncio.sleep(0)

    on_its_own_loop(run())
    assert [task.result for task in finished] == ["answer"]


def test_a_request_is_counted_before_its_answer_leaves():
    """Or a worker that is killed in between would lose the count of an answer that was given."""
    app, published = create_app(), []
    environ = EnvironBuilder("/predict", method="POST").get_environ() | {keys.BODY: PNG}
    service_of(app).store.watch()

    async def run():
        gateway = Gateway(app, 0)
        gateway.submit(environ, lambda _: published.append(service_of(app).metrics.exposition()))
        while not published:
            await asyncio.sleep(0.001)
        gateway.close()

    on_its_own_loop(run())
    assert b'wxb_predictions_total{label="ship",model="cifar10-softmax"} 1.0' in published[0]
    assert b'wxb_requests_total{route="/predict",status="200"} 1.0' in published[0]


def test_clients_that_read_get_whole_answers_however_small_the_budget(tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes(labels=[*map(str, range(1000))], shape=(4, 4, 3)))
    body = batch_of(100, encoded(noise(4, 4, 3)))
    small = "--max-body-mb", 1, "--upload-memory-mb", 1
    with Server(tmp_path, "--workers", 1, *small) as server, ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: requests.post(f"{server.url}/predict/batch", body), range(4))
        assert [len(each.json()["predictions"]) for each in answers] == [100] * 4
