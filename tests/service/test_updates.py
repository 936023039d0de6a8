"""Models changing under a running gunicorn."""

import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.processes import Server, eventually, refusal, wxb
from tests.samples import RGB, encoded, formula, model_bytes, noise, scores_in

PNG = encoded(noise(*RGB))


def version_of(data):
    return hashlib.sha256(data).hexdigest()[:12]


def outcomes(server, path="/predict"):
    answers = server.post_to_each_worker(path, PNG)
    return {answer.get("version") or answer["code"] for answer in answers}


def settles(server, expected, path="/predict"):
    return eventually(lambda: outcomes(server, path) == {expected}, seconds=2)


@pytest.fixture
def served(tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes(0))
    with Server(tmp_path) as server:
        yield server


def test_files_added_replaced_and_removed_reach_every_worker(served, tmp_path):
    (tmp_path / "new.npz").write_bytes(model_bytes(1))
    assert settles(served, version_of(model_bytes(1)), "/models/new/predict")
    assert outcomes(served) == {version_of(model_bytes(0))}
    (tmp_path / "m.npz").write_bytes(model_bytes(2))
    assert settles(served, version_of(model_bytes(2)))
    assert served.metric("wxb_model_info", model="m") == 1
    assert served.metric("wxb_model_info", version=version_of(model_bytes(2))) == 1
    (tmp_path / "m.npz").unlink()
    assert settles(served, "model_unavailable")
    assert served.post("/predict", PNG).status_code == 503
    assert served.post("/models/m/predict", PNG).status_code == 404
    (tmp_path / "new.npz").unlink()
    eventually(lambda: served.get("/readyz").status_code == 503)
    assert served.get("/healthz").ok


def test_kubernetes_symlink_swap_is_noticed(tmp_path):
    for seed in 0, 1:
        (tmp_path / f"..{seed}").mkdir()
        (tmp_path / f"..{seed}/m.npz").write_bytes(model_bytes(seed))
    (tmp_path / "..data").symlink_to("..0")
    (tmp_path / "m.npz").symlink_to("..data/m.npz")
    with Server(tmp_path) as server:
        (tmp_path / "..next").symlink_to("..1")
        (tmp_path / "..next").replace(tmp_path / "..data")
        assert settles(server, version_of(model_bytes(1)))


def test_a_bad_file_displaces_nothing_even_in_a_restarted_worker(served, tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes(1))
    eventually(lambda: any(e.get("version") == version_of(model_bytes(1)) for e in served.log()))
    (tmp_path / "m.npz").write_bytes(model_bytes(2)[:9000])
    eventually(lambda: any(entry["event"] == "model_rejected" for entry in served.log()))
    eventually(lambda: served.metric("wxb_model_file_bad", model="m"))
    assert served.metric("wxb_model_load_failures_total") >= 1
    for worker in served.workers():
        worker.kill()
    assert outcomes(served) == {version_of(model_bytes(1))}
    (tmp_path / "m.npz").write_bytes(model_bytes(2))
    assert settles(served, version_of(model_bytes(2)))
    assert served.metric("wxb_model_file_bad") == 0


def test_a_hundred_swaps_under_load_fail_no_request_and_mix_no_versions(served, tmp_path):
    files = [model_bytes(seed) for seed in range(101)]
    expected = {version_of(data): formula(data, noise(*RGB)) for data in files}
    done, seen = threading.Event(), set()

    def load():
        with requests.Session() as session:
            while not done.is_set():
                answer = session.post(f"{served.url}/predict", PNG, timeout=30).json()
                assert scores_in(answer) == pytest.approx(expected[answer["version"]], abs=1e-5)
                seen.add(answer["version"])

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            for number, data in enumerate(files[1:]):
                if number % 5 == 0:
                    (tmp_path / "m.npz").write_bytes(data[: len(data) // 2])
                    time.sleep(0.3)
                (tmp_path / "m.npz").write_bytes(data)
                eventually(lambda data=data: version_of(data) in seen)
        finally:
            done.set()
        for client in clients:
            client.result()
    assert served.metric("wxb_model_load_failures_total") >= 10


def test_local_models_are_served_before_the_bundled_ones(tmp_path):
    (tmp_path / "models").mkdir()
    with Server(cwd=tmp_path) as server:
        assert server.get("/models").json()["default"] == "cifar10-softmax"
    (tmp_path / "models/mine.npz").write_bytes(model_bytes())
    with Server(cwd=tmp_path) as server:
        assert server.post("/predict", PNG).json()["model"] == "mine"


def test_a_damaged_model_stops_the_start_with_its_cause(tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes()[:100])
    assert "cut short" in refusal(wxb("serve", tmp_path, "--port", 0))
