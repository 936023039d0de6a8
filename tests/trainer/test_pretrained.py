"""The pretrained encoders: getting their weights, and their graphs against torch's results."""

import hashlib

import numpy as np
import pytest
from PIL import Image

import wxb as library
from tests.mock_http import serving
from tests.processes import Server, refusal, wxb, wxb_json
from tests.samples import ROOT, noise, scores_in, write_photos
from wxb import WxbError
from wxb.images import Rule, read_image
from wxb.network import Network
from wxb_trainer import train

onnxruntime = pytest.importorskip("onnxruntime")

from wxb_trainer.encoders import dinov2, mobilenet  # noqa: E402
from wxb_trainer.encoders.weights import Pinned, find_weights  # noqa: E402

STORED = ROOT / "tests/core/stored"
REFERENCES = np.load(STORED / "encoders.npz")


def run(graph, side, *outputs):
    image = Image.open(STORED / "photo.jpg").convert("RGB").resize((side, side), Image.BICUBIC)
    return Network.of(graph).run(np.asarray(image), outputs)


@pytest.mark.parametrize("side", [168, 224])
def test_the_float_dinov2_graph_matches_transformers(weights, side):
    graph = dinov2.build(find_weights("dinov2", dinov2.WEIGHTS, weights), side, 3, quantised=False)
    features, maps = run(graph, side, "features", "maps")
    assert features == pytest.approx(REFERENCES[f"dinov2-{side}"], abs=1e-3)
    assert maps.mean(axis=(0, 1)) == pytest.approx(features[384:], abs=1e-4)


def test_the_mobilenet_graph_matches_timm(weights):
    graph = mobilenet.build(find_weights("mobilenet", mobilenet.WEIGHTS, weights), 224, 3)
    assert run(graph, 224, "features")[0] == pytest.approx(REFERENCES["mobilenet-224"], abs=1e-3)


def test_quantised_dinov2_stays_within_its_bound(weights, photo_sets):
    """docs/features.md states it."""
    stored = find_weights("dinov2", dinov2.WEIGHTS, weights)
    networks = [Network.of(dinov2.build(stored, 168, 3, quantised)) for quantised in (False, True)]
    cosines = []
    for file in sorted(photo_sets.glob("*/train/*/*.jpg"))[::15]:
        pixels = read_image(file, Rule((168, 168, 3))).pixels
        exact, rounded = (network.run(pixels, ["features"])[0] for network in networks)
        cosines.append(exact @ rounded / np.linalg.norm(exact) / np.linalg.norm(rounded))
    assert min(cosines) > 0.95
    assert np.mean(cosines) > 0.985


@pytest.mark.parametrize("features", ["dinov2", "mobilenet"])
def test_an_image_scores_the_same_everywhere(weights, tmp_path, features):
    photos, file = write_photos(tmp_path / "photos", 3), tmp_path / "m.npz"
    wxb_json("train", photos, "--features", features, "--weights", weights, "--out", file)
    model, image = library.load(file), photos / "red/0-0.png"
    pixels = read_image(image, model.rule).pixels
    batch = np.array([noise(*model.shape), pixels, np.zeros_like(pixels)])
    assert wxb("export", file, tmp_path / "m.onnx").returncode == 0
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    with Server(file) as server:
        answers = (
            wxb_json("predict", file, image),
            server.post("/predict", image.read_bytes()).json(),
        )
    for scores in (
        model.scores(batch)[1],
        exported.run(["scores"], {"pixels": batch})[0][1],
        *([scores_in(answer)[label] for label in model.labels] for answer in answers),
    ):
        assert scores == pytest.approx(model.scores(pixels[None])[0], abs=1e-4)
    explanation = model.explain(image)
    total = np.sum(explanation.contributions) + explanation.bias
    assert total == pytest.approx(explanation.score, abs=1e-4)


@pytest.mark.parametrize("features", ["dinov2", "mobilenet"])
def test_an_explanation_shows_where_the_flower_is(weights, photo_sets, features):
    model = train(photo_sets / "flowers/train", features=features, weights=weights).model
    files, found = sorted(photo_sets.glob("flowers/test/*/*.jpg"))[::25], 0
    for corner, file in enumerate(files):
        canvas, (down, across) = Image.new("RGB", (448, 448), "gray"), divmod(corner % 4, 2)
        canvas.paste(Image.open(file).resize((224, 224)), (224 * across, 224 * down))
        contributions = np.maximum(model.explain(canvas, file.parent.name).contributions, 0)
        half = len(contributions) // 2
        found += contributions.reshape(2, half, 2, half).sum(axis=(1, 3)).argmax() == corner % 4
    assert found >= 0.8 * len(files)


@pytest.mark.parametrize("fault", ["no network", "cut", "wrong checksum", "offline"])
def test_weights_that_cannot_be_had_stop_training_and_name_the_ways_on(tmp_path, fault):
    asked = []

    def handle(request):
        asked.append(request.path)
        request.close_connection = True
        request.answer(200, b"not the weights", {"Content-Length": 999} if fault == "cut" else {})

    write_photos(tmp_path / "photos", 2)
    with serving(handle) as url:
        hub = "http://127.0.0.1:1" if fault == "no network" else url
        variables = {"HF_ENDPOINT": hub, "HF_HUB_OFFLINE": int(fault == "offline")}
        result = wxb("train", "photos", cwd=tmp_path, WXB_CACHE=tmp_path / "cache", **variables)
    assert all(way in refusal(result) for way in ("--weights", "--features patches"))
    assert ("checksum" in refusal(result)) == (fault == "wrong checksum")
    assert "Encoding" not in result.stderr
    assert bool(asked) == (fault in ("cut", "wrong checksum"))
    assert all(dinov2.WEIGHTS.revision in path for path in asked)
    assert not [*tmp_path.glob("cache/**/*.safetensors"), *tmp_path.glob("models/*")]


def test_weights_in_a_folder_are_known_by_their_checksum(tmp_path):
    from safetensors.numpy import save

    data = save({"w": np.arange(3.0)})
    pinned = Pinned("some/one", "0" * 40, hashlib.sha256(data).hexdigest())
    (tmp_path / "model.safetensors").write_bytes(save({"w": np.ones(3)}))
    with pytest.raises(WxbError, match="1 with the wrong checksum"):
        find_weights("dinov2", pinned, tmp_path)
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper/any.safetensors").write_bytes(data)
    assert find_weights("dinov2", pinned, tmp_path)["w"].tolist() == [0, 1, 2]
