"""The cache of features, judged by how many images the encoder is asked for."""

import shutil
import sqlite3
import subprocess
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from tests.processes import WXB, environment, eventually
from tests.samples import blobs, encoder_graph, write_photos
from wxb.network import Network
from wxb_trainer import evaluate, train


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WXB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache/features.sqlite"


@pytest.fixture
def runs(monkeypatch, cache, own_encoder):
    """Trains, and returns the number of images that were encoded, and the model."""
    calls, usual = [], Network.run
    monkeypatch.setattr(Network, "run", lambda *given: calls.append(1) or usual(*given))

    def run(data, **options):
        calls.clear()
        model = train(data, **{"features": own_encoder, "reg": 0.1} | options).model
        return len(calls), model

    run.calls = calls
    return run


def entries(cache):
    try:
        with closing(sqlite3.connect(f"file:{cache}?mode=rw", uri=True)) as database:
            return database.execute("SELECT count(*) FROM features").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_only_new_bytes_are_encoded(runs, tmp_path):
    photos = write_photos(tmp_path / "photos")
    (cold, first), (warm, second) = runs(photos), runs(photos)
    assert (cold, warm) == (12, 0)
    assert (first.weights == second.weights).all()
    assert (evaluate(second, photos).accuracy, runs.calls) == (1, [])
    (photos / "red/0-0.png").rename(photos / "blue/moved.png")
    shutil.copy(write_photos(tmp_path / "other", 1, seed=1) / "red/1-0.png", photos / "red/0-1.png")
    assert runs(photos, loss="svm")[0] == 1


def test_another_encoder_or_rule_shares_nothing(runs, tmp_path):
    photos = write_photos(tmp_path / "photos")
    (tmp_path / "other.onnx").write_bytes(encoder_graph(seed=1))
    changes = {}, {"features": "other.onnx"}, {"gray": True}, {"mirror": True}
    assert [runs(photos, **options)[0] for options in changes] == [12, 12, 12, 24]


def test_the_cache_is_bounded_and_keeps_the_latest(runs, cache, monkeypatch):
    monkeypatch.setenv("WXB_CACHE_MB", "1")
    old, new = (blobs([5000] * 2, (4, 4, 3), seed=seed) for seed in (1, 2))
    assert runs(old)[0] == runs(new)[0] == 10_000
    assert cache.stat().st_size <= 2**20
    kept = entries(cache)
    assert runs(new)[0] == 10_000 - kept < 9_500


@pytest.mark.parametrize("damage", ["file", "values"])
def test_a_damaged_cache_changes_nothing(runs, cache, damage):
    _, expected = runs(blobs([9, 9]))
    if damage == "file":
        cache.write_bytes(b"junk" * 5000)
    else:
        with closing(sqlite3.connect(cache)) as database, database:
            database.execute("UPDATE features SET entry = randomblob(length(entry))")
    assert (runs(blobs([9, 9]))[1].weights == expected.weights).all()
    runs(blobs([9, 9]))
    assert runs(blobs([9, 9]))[0] == 0


def test_runs_at_once_and_a_killed_one_leave_it_sound(runs, cache, monkeypatch, tmp_path):
    (tmp_path / "slow.onnx").write_bytes(encoder_graph(400))
    images, labels = data = blobs([1000] * 2)
    np.savez("d.npz", images=images, labels=labels)
    command = [WXB, "train", "d.npz", "--features", "slow.onnx", "--reg", "0.1", "--out"]
    killed, *others = (
        subprocess.Popen([*command, f"{n}.npz"], env=environment(), stderr=subprocess.PIPE)
        for n in range(3)
    )
    eventually(lambda: entries(cache), seconds=60)
    killed.kill()
    assert killed.wait() != 0
    assert not any(b"without the cache" in each.communicate()[1] for each in others)
    count, cached = runs(data, features="slow.onnx")
    monkeypatch.setenv("WXB_CACHE_MB", "0")
    assert count == 0
    assert (runs(data, features="slow.onnx")[1].weights == cached.weights).all()
    assert (np.load("1.npz")["weights"] == cached.weights).all()


def test_training_does_not_hold_every_picture(runs, tmp_path):
    (tmp_path / "large.onnx").write_bytes(encoder_graph(224))
    data = blobs([500] * 2)
    tracemalloc.start()
    try:
        runs(data, features="large.onnx")
        assert tracemalloc.get_traced_memory()[1] < 1000 * 224 * 224 * 3 / 5
    finally:
        tracemalloc.stop()
