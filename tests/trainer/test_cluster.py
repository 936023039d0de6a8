"""A real Dask scheduler, and two worker processes that can see neither the data nor the encoder."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.processes import WXB, environment, eventually, refusal, wxb, wxb_json
from tests.samples import encoder_graph, write_photos
from wxb_trainer import audit

distributed = pytest.importorskip("distributed")
DASK = Path(sys.executable).with_name("dask")


@pytest.fixture
def cluster(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    file = elsewhere / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            process = subprocess.Popen(
                [DASK, *arguments, *options, "--scheduler-file", file],
                cwd=elsewhere,
                env=environment(WXB_CACHE="/proc/none", HF_HUB_OFFLINE=1),
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        eventually(lambda: file.exists() and file.read_text().endswith("}"), seconds=60)
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, scheduler, workers


@pytest.fixture
def work(tmp_path, own_encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_encoder.write_bytes(encoder_graph(1000))  # Slow enough to be interrupted.
    write_photos(tmp_path / "d/train", 150)
    write_photos(tmp_path / "d/test", 5, seed=1)
    (tmp_path / "d/train/red/empty.png").write_bytes(b"")
    (tmp_path / "d/train/red/gone.png").symlink_to("nowhere")
    return ["train", "d", "--features", "own.onnx", "--json"]


def finished(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def test_a_lost_worker_loses_nothing_and_the_model_is_the_local_one(cluster, work, tmp_path):
    address, client, _, workers = cluster
    command = [WXB, *work, "--cluster", address, "--out", "far.npz"]
    with subprocess.Popen(
        command, env=environment(WXB_CACHE=tmp_path / "a"), stdout=subprocess.PIPE
    ) as run:
        eventually(lambda: finished(client) > 12, seconds=60)
        assert client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) <= 16
        workers[0].kill()
        assert finished(client) < 70
        far = json.loads(run.communicate()[0])
    here = wxb_json(*work, "--out", "here.npz", WXB_CACHE=tmp_path / "b")
    assert (far["version"], far["skipped"]) == (here["version"], here["skipped"])
    assert len(far["skipped"]) == 2


def test_a_run_that_lost_its_scheduler_resumes_from_the_cache(cluster, work, tmp_path):
    from tests.trainer.test_cache import entries

    address, _, scheduler, _ = cluster
    variables = environment(WXB_CACHE=tmp_path / "cache")
    with subprocess.Popen(
        [WXB, *work, "--cluster", address], env=variables, stderr=subprocess.PIPE, text=True
    ) as run:
        eventually(lambda: entries(tmp_path / "cache/features.sqlite"), seconds=60)
        scheduler.kill()
        assert "go on from the cached features" in run.communicate(timeout=120)[1].splitlines()[-1]
    assert 0 < entries(tmp_path / "cache/features.sqlite") < 300
    assert wxb_json(*work, WXB_CACHE=tmp_path / "cache")["images"] == 300


def test_patches_and_the_audit_run_there_too(cluster, work):
    address, client, *_ = cluster
    options = {"features": "patches", "filters": 8}
    assert audit("d", cluster=address, **options) == audit("d", **options)
    assert finished(client) > 0


def test_no_scheduler_is_one_line(work):
    assert "No Dask scheduler answers" in refusal(wxb(*work, "--cluster", "127.0.0.1:1"))
