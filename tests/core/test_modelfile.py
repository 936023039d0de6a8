import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

import wxb
from tests.damage import damaged
from tests.samples import SHIP, encoded, model_bytes, noise
from wxb.locate import BUNDLED
from wxb.modelfile import write_model

STORED = Path(__file__).parent / "stored"


def meta(**changes):
    return json.dumps({"format_version": 1, "loss": "svm", "features": "pixels"} | changes)


def test_the_file_opens_with_numpy_alone_and_is_named_by_its_hash(tmp_path):
    path = tmp_path / "copy.npz"
    model = write_model(wxb.load("cifar10-svm"), path)
    assert (model.name, model.version) == (
        "copy",
        hashlib.sha256(path.read_bytes()).hexdigest()[:12],
    )
    with np.load(path, allow_pickle=False) as file:
        assert (file["weights"].dtype, file["weights"].shape) == (np.float32, (10, 3073))
        assert (file["mean_image"].dtype, file["mean_image"].shape) == (np.float32, (32, 32, 3))
        assert file["labels"][8] == "ship"
        recorded = json.loads(str(file["meta"]))
    assert {
        "format_version",
        "loss",
        "reg",
        "features",
        "preprocessing",
        "trained_on",
        "accuracy",
    } <= set(recorded)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "cut short"),
        (model_bytes()[:-50], "cut short"),
        (model_bytes(weights=None), "no 'weights'"),
        (model_bytes(weights=np.zeros((3, 3072), np.float32)), "not float32 3×3073"),
        (model_bytes(weights=np.full((3, 3073), np.nan, np.float32)), "not finite"),
        (model_bytes(weights=np.full((3, 3073), 1e38, np.float32)), "absurdly large"),
        (model_bytes(mean_image=np.zeros((32, 48, 2), np.float32)), "2 channels"),
        (model_bytes(labels=["a", "a", "b"]), "different strings"),
        (model_bytes(meta=np.array({"a": 1})), "pickled"),
        (model_bytes(meta="[]"), "object"),
        (model_bytes(meta=meta(format_version=3)), "format version 3.*Upgrade"),
        (model_bytes(meta=meta(loss="other")), "'other'.*loss"),
        (model_bytes(meta=meta(features="other")), "features are 'other'"),
        (model_bytes(meta=meta(preprocessing={"resize": "crop"})), "'crop'.*resize"),
        (model_bytes(meta=meta(preprocessing={"gamma": 2.2})), "unknown field `gamma`"),
        (model_bytes(meta=meta(format_version=2)), "missing required field `preprocessing`"),
        (model_bytes(meta=meta(preprocessing={"shape": [16, 64, 3]})), "not float32 16×64×3"),
        (model_bytes(meta=meta(features="patches")), "no 'filters'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, words):
    (tmp_path / "bad.npz").write_bytes(data)
    with pytest.raises(wxb.ModelError, match=words):
        wxb.load(tmp_path / "bad.npz")


@settings(max_examples=300)
@given(data=damaged([model_bytes(shape=(2, 2, 3))]))
def test_damage_never_changes_the_weights_silently(tmp_path, data):
    (tmp_path / "good.npz").write_bytes(model_bytes(shape=(2, 2, 3)))
    (tmp_path / "bad.npz").write_bytes(data)
    try:
        model = wxb.load(tmp_path / "bad.npz")
    except wxb.ModelError:
        return
    assert (model.weights == wxb.load(tmp_path / "good.npz").weights).all()


@pytest.mark.parametrize("name", ["v1-pixels", "v1-patches"])
def test_models_of_released_formats_keep_their_scores(name):
    """These files are never rewritten. The image is resized, so this pins preprocessing too."""
    expected = json.loads((STORED / "scores.json").read_text())[name]
    prediction = wxb.load(STORED / f"{name}.npz").predict(STORED / "photo.jpg")
    assert {c.label: c.score for c in prediction.classes} == pytest.approx(expected, abs=2e-3)


def test_a_name_is_a_file_then_a_local_model_then_a_bundled_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert wxb.load("cifar10-svm").predict(SHIP).label == "ship"
    Path("models").mkdir()
    Path("models/cifar10-svm.npz").write_bytes(model_bytes(labels=["local", "model"]))
    assert wxb.load("cifar10-svm").labels == ("local", "model")
    with pytest.raises(wxb.ModelError, match=r"no model 'other'.*cifar10-softmax"):
        wxb.load("other")


def test_the_bundled_patch_model_is_under_two_megabytes():
    assert (BUNDLED / "cifar10-patches.npz").stat().st_size < 2_000_000


def test_each_model_follows_its_own_rule(tmp_path):
    photo, scores = encoded(noise(512, 512, 3), "JPEG"), []
    for draft in 1, 16:
        rule = {"shape": [32, 32, 3], "jpeg_draft": draft}
        (tmp_path / "m.npz").write_bytes(
            model_bytes(meta=meta(format_version=2, preprocessing=rule))
        )
        model = wxb.load(tmp_path / "m.npz")
        scores.append(model.predict(photo).classes)
    assert scores[0] != scores[1] == model.predict(Image.open(io.BytesIO(photo))).classes
