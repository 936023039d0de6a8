"""Models on an encoder, with a small one of the user's own, so that nothing is downloaded."""

import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import wxb as library
from tests.processes import WXB, Server, environment, refusal, wxb, wxb_json
from tests.samples import blobs, encoder_graph, noise, scores_in, write_folder, write_photos
from wxb import ModelError, WxbError
from wxb_trainer import train
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding.choice import choose_kind
from wxb_trainer.options import Options

onnx = pytest.importorskip("onnx")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_photos(tmp_path / "photos")


@pytest.fixture
def trained(photos, own_encoder, tmp_path):
    return train(photos, features=own_encoder, out=tmp_path / "m.npz").model


def with_encoder(file, edit):
    """A copy of a model file whose graph has been changed."""
    with np.load(file) as stored:
        arrays = dict(stored)
    graph = onnx.load_from_string(arrays["encoder"].tobytes())
    edit(graph)
    np.savez("changed.npz", **arrays | {"encoder": np.frombuffer(graph.SerializeToString(), "u1")})
    return "changed.npz"


def stored_outside(tensor):
    with open("weights.bin", "wb") as file:  # noqa: PTH123
        file.write(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return tensor


def outside_in_an_attribute(model):
    tensor = stored_outside(model.graph.initializer.pop())
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))


def fewer_filters(model):
    [kernels] = [each for each in model.graph.initializer if "kernels" in each.name]
    fewer = onnx.numpy_helper.to_array(kernels)[:5]
    kernels.CopyFrom(onnx.numpy_helper.from_array(fewer, kernels.name))


def honestly_fewer_filters(model):
    fewer_filters(model)
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[-1].dim_value = 5


@pytest.mark.parametrize(
    ("sides", "options", "kind"),
    [
        ([64] * 3, {}, "pixels"),
        ([65] * 3, {}, "dinov2"),
        ([20, 20, 900], {}, "pixels"),
        ([20, 900] * 150 + [900] * 2, {}, "dinov2"),
        ([900] * 3, {"size": 48}, "pixels"),
        ([900] * 3, {"gray": True}, "pixels"),
    ],
)
def test_auto_goes_by_the_median_longer_side(sides, options, kind):
    files = [b"P5 %d 1 255\n" % side + bytes(side) for side in sides] + [b"unreadable"] * 4
    assert choose_kind(Listing(files, np.zeros(len(files)), []), Options(**options)) == kind


def test_scores_are_the_users_graph_and_the_weights(trained, own_encoder):
    import onnx.reference

    pixels = noise(16, 16, 3)
    image = (pixels / 255).astype(np.float32).transpose(2, 0, 1)[None]
    [maps] = onnx.reference.ReferenceEvaluator(str(own_encoder)).run(None, {"image": image})
    with np.load("m.npz") as file:
        expected = file["weights"] @ np.append(maps.mean(axis=(0, 2, 3)) - file["feature_mean"], 1)
    assert trained.scores(pixels[None])[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("maps", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"loss": "svm", "mirror": True}, {"gray": True, "size": 24}]
)
def test_an_encoder_learns_and_its_explanations_add_up(photos, tmp_path, maps, options):
    (tmp_path / "e.onnx").write_bytes(encoder_graph("any" if "size" in options else 16, maps))
    tests = write_photos(tmp_path / "tests", seed=1)
    training = train(photos, features="e.onnx", test=tests, out="m.npz", **options)
    assert training.summary.test.accuracy > 0.9
    explanation = training.model.explain(tests / "red/1-0.png")
    assert np.shape(explanation.contributions) == training.model.shape[:2]
    total = np.sum(explanation.contributions) + explanation.bias
    assert total == pytest.approx(explanation.score, abs=1e-4)


def test_an_explanation_shows_where_the_object_is(trained):
    pixels = np.full((16, 16, 3), 128, np.uint8)
    pixels[:4, 12:] = 255, 0, 0
    contributions = np.array(trained.explain(pixels, "red").contributions)
    row, column = np.unravel_index(contributions.argmax(), (16, 16))
    assert row < 4 <= 12 <= column


def test_every_command_works_and_the_file_needs_no_other(photos, own_encoder, tmp_path):
    summary = wxb_json("train", photos, "--features", own_encoder)
    assert (summary["out"], summary["features"]) == ("models/photos-softmax-own.npz", "onnx")
    own_encoder.unlink()
    alone, name = {"WXB_CACHE": "/proc/no-cache"}, "photos-softmax-own"
    assert wxb_json("evaluate", name, photos, "--report", "r.html", **alone)["accuracy"] == 1
    assert wxb_json("inspect", name, "--templates", "t.png", **alone)["shape"] == [16, 16, 3]
    image = photos / "red/0-0.png"
    expected = scores_in(wxb_json("predict", name, image, **alone))
    with Server(cwd=tmp_path, **alone) as server, library.Client(server.url) as client:
        for prediction in client.predict(image), client.predict_batch([noise(9, 9), image])[1]:
            assert {c.label: c.score for c in prediction.classes} == pytest.approx(
                expected, abs=1e-5
            )
        assert client.explain(image).label == "red"
        for path in "templates.png", "templates.png?label=red":
            assert Image.open(io.BytesIO(server.get(f"/models/{name}/{path}").content)).width > 200


def test_models_with_one_encoder_share_it(trained, photos, own_encoder):
    train(photos, features=own_encoder, loss="svm", out="other.npz")
    assert library.load("m.npz").features.network is library.load("other.npz").features.network


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda model: stored_outside(model.graph.initializer[-1]), "outside files"),
        (outside_in_an_attribute, "outside files"),
        (lambda model: setattr(model.graph.node[0], "domain", "com.microsoft"), "not a standard"),
        (fewer_filters, "not a valid graph"),
        (honestly_fewer_filters, "fit W"),
        (lambda model: model.graph.ClearField("node"), "not a valid graph"),
    ],
)
def test_a_bad_graph_in_a_model_file_is_refused_at_load(trained, edit, words):
    with pytest.raises(ModelError, match=words):
        library.load(with_encoder("m.npz", edit))


def takes_text(model):
    model.graph.input.append(onnx.helper.make_tensor_value_info("text", 7, [1]))


def gives_infinities(model):
    model.graph.node[1].op_type = "Log"


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        (lambda model: stored_outside(model.graph.initializer[0]), {}, "outside files"),
        (lambda model: model.Clear(), {}, "not a valid graph"),
        (takes_text, {}, "not one of each"),
        (gives_infinities, {}, "not finite"),
        (lambda model: None, {"size": 32}, "only 16×16"),
    ],
)
def test_an_unfit_encoder_is_refused_with_its_cause(photos, tmp_path, edit, options, words):
    (tmp_path / "e.onnx").write_bytes(encoder_graph(edit=edit))
    with pytest.raises(WxbError, match=words):
        train(photos, features="e.onnx", **options)


@pytest.mark.parametrize("loss", ["softmax", "svm"])
@pytest.mark.parametrize(
    ("features", "shape"),
    [
        ("pixels", (5, 7, 1)),
        ("patches", (9, 12, 3)),
        ("patches", (70, 64, 1)),
        ("own", (16, 16, 3)),
    ],
)
def test_the_exported_graph_gives_the_models_scores(photos, own_encoder, loss, features, shape):
    import onnxruntime

    options = {"features": own_encoder if features == "own" else features, "filters": 8}
    model = train(blobs([6] * 3, shape), loss=loss, out="m.npz", **options).model
    assert wxb("export", "m.npz", "m.onnx").returncode == 0
    onnx.checker.check_model("m.onnx", full_check=True)
    session, pixels = onnxruntime.InferenceSession("m.onnx"), noise(5, *shape)
    scores, *probabilities, verdicts = session.run(None, {"pixels": pixels})
    assert scores == pytest.approx(model.scores(pixels), abs=1e-3, rel=1e-4)
    assert verdicts.tolist() == model.answers(pixels).verdicts.tolist()
    if loss == "softmax":
        assert probabilities[0] == pytest.approx(model.answers(pixels).probabilities, abs=1e-3)
    assert ("probabilities" in [each.name for each in session.get_outputs()]) == (loss == "softmax")
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["labels"]) == ["0", "1", "2"]
    assert json.loads(metadata["preprocessing"])["shape"] == list(shape)
    assert "--force" in refusal(wxb("export", "m.npz", "m.onnx"))


@pytest.mark.parametrize("features", ["pixels", "patches"])
def test_pixel_and_patch_models_never_import_the_runtime(tmp_path, features):
    data = write_folder(tmp_path / "d", {"a": 3, "b": 3})
    for command in (
        ["train", data, "--features", features, "--filters", 4, "--out", "m.npz"],
        ["evaluate", "m.npz", data, "--report", "r.html"],
    ):
        result = wxb(*command, cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
        assert (result.returncode, "numpy" in result.stderr) == (0, True)
        assert not any(name in result.stderr for name in ("onnx", "safetensors"))


def test_without_the_runtime_an_encoder_gets_a_clear_error(trained, photos, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    for command in ("train", photos), ("inspect", "m.npz"):
        assert "needs onnxruntime" in refusal(wxb(*command, PYTHONPATH=tmp_path))
    assert wxb("train", photos, "--features", "pixels", PYTHONPATH=tmp_path).returncode == 0


@pytest.mark.skipif(not shutil.which("strace"), reason="install strace")
def test_training_and_serving_open_no_outside_connection(photos, weights, tmp_path):
    """strace also sees what native libraries do. Their telemetry is left at its default here."""
    traced = [
        "strace",
        "-f",
        "-qq",
        "-A",
        "-e",
        "trace=connect,sendto,sendmmsg",
        "-o",
        "calls",
        WXB,
    ]
    (tmp_path / "traced").write_text(f'#!/bin/sh\nexec {" ".join(traced)} "$@"')
    (tmp_path / "traced").chmod(0o755)
    (home := tmp_path / "home").mkdir()
    variables = {"ORT_DISABLE_TELEMETRY": "", "HOME": home, "WXB_CACHE": weights, "WXB_CACHE_MB": 0}
    subprocess.run(["./traced", "train", photos], env=environment(**variables), check=True)
    with Server(cwd=tmp_path, command="./traced", **variables) as server:
        assert server.post("/predict", (photos / "red/0-0.png").read_bytes()).ok
        server.workers()[0].terminate()  # strace's child is the master.
    assert "AF_INET" not in (tmp_path / "calls").read_text()
    assert not os.listdir(home)  # noqa: PTH208 (the runtime's telemetry keeps an identifier there)
