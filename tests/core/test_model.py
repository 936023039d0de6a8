import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import special

import wxb
from tests.samples import RGB, SHIP, formula, model_bytes, noise
from wxb import locate, pictures
from wxb.answers import softmax


def test_softmax_matches_the_worked_examples():
    assert softmax(np.float32([1, -2, 0])) == pytest.approx([0.705, 0.035, 0.259], abs=1e-3)
    assert softmax(np.float32([123, 456, 789])).tolist() == [0, 0, 1]


@given(arrays(np.float32, (3, 5), elements=st.floats(-1e4, 1e4, width=32)))
def test_softmax_agrees_with_scipy(scores):
    assert softmax(scores) == pytest.approx(special.softmax(scores.astype(float), axis=1), abs=1e-5)


def test_scores_are_the_one_line_of_numpy(models):
    prediction = wxb.load(models / "soft.npz").predict(noise(*RGB))
    expected = formula(models / "soft.npz", noise(*RGB))
    assert {c.label: c.score for c in prediction.classes} == pytest.approx(expected, abs=1e-5)
    assert [c.label for c in prediction.classes] == sorted(expected, key=expected.get, reverse=True)


def test_an_svm_has_no_probabilities(models):
    assert {c.probability for c in wxb.load(models / "margin.npz").predict(SHIP).classes} == {None}


def test_every_kind_of_source_gives_the_same_answer():
    model, image = wxb.load("cifar10-softmax"), Image.open(SHIP)
    sources = SHIP, str(SHIP), SHIP.read_bytes(), image, np.asarray(image)
    assert all(model.predict(source) == model.predict(SHIP) for source in sources)
    assert model.predict(SHIP).label == "ship"


@pytest.mark.parametrize("name", ["cifar10-softmax", "cifar10-svm", "cifar10-patches"])
@pytest.mark.parametrize("label", [None, "frog"])
def test_contributions_and_bias_add_up_to_the_score(name, label):
    model = wxb.load(name)
    explanation, prediction = model.explain(SHIP, label), model.predict(SHIP)
    assert explanation.label == (label or prediction.label)
    assert np.shape(explanation.contributions) == (32, 32)
    [score] = [c.score for c in prediction.classes if c.label == explanation.label]
    assert np.sum(explanation.contributions) + explanation.bias == pytest.approx(score, abs=1e-4)


def test_a_changed_pixel_changes_only_its_own_contribution():
    model, changed = wxb.load("cifar10-softmax"), noise(*RGB)
    changed[3, 20] ^= 128
    before, after = (model.explain(image, "cat").contributions for image in (noise(*RGB), changed))
    assert np.argwhere(np.subtract(before, after)).tolist() == [[3, 20]]


def test_patch_scores_follow_the_formula_on_the_formats_page():
    with np.load(locate.BUNDLED / "cifar10-patches.npz") as file:
        stored = dict(file)
    image, filters = np.asarray(Image.open(SHIP), float), stored["filters"].astype(float)
    responses = np.empty((27, 27, len(filters)))
    for row, column in np.ndindex(27, 27):
        patch = image[row : row + 6, column : column + 6]
        patch = patch / np.sqrt((patch**2).mean() + 1000)
        responses[row, column] = (filters * patch).sum(axis=(1, 2, 3)) + stored["filter_bias"]
    both = np.maximum(np.dstack([responses, -responses]), 0)
    tents = np.array(
        [[max(0, 1 - abs((i + 0.5) * 3 / 27 - 0.5 - g)) for i in range(27)] for g in range(3)]
    )
    tents /= tents.sum(axis=1, keepdims=True)
    x = np.sqrt(np.einsum("gi,hj,ijf->ghf", tents, tents, both) + 0.001) - stored["feature_mean"]
    scores = wxb.load("cifar10-patches").scores(image.astype(np.uint8)[None])[0]
    assert scores == pytest.approx(stored["weights"] @ np.append(x, 1), abs=2e-3)
    assert json.loads(str(stored["meta"]))["features"] == "patches"


def test_the_ship_template_is_surrounded_by_blue():
    template = np.asarray(pictures.template(wxb.load("cifar10-softmax"), "ship", 32), float)
    red, _, blue = np.concatenate(
        [template[0], template[-1], template[:, 0], template[:, -1]]
    ).mean(0)
    assert blue > red + 20


def test_chinese_and_accented_names_get_glyphs_of_their_own(tmp_path):
    """A font that lacked them would draw the same box for each."""
    sheets = set()
    for name in "猫狗貓éñőж한":
        (tmp_path / "m.npz").write_bytes(model_bytes(labels=[name, "b"]))
        sheets.add(pictures.templates(wxb.load(tmp_path / "m.npz")).tobytes())
    assert len(sheets) == 8


def test_a_batch_of_photos_keeps_its_order_and_takes_files_that_do_not_last(tmp_path):
    model, files = wxb.load("cifar10-softmax"), [tmp_path / f"{n}.png" for n in range(70)]
    for number, file in enumerate(files):
        Image.fromarray(noise(80, 80 + number, 3)).save(file)

    def fleeting():
        for number, file in enumerate(files):
            (tmp_path / "frame.png").write_bytes(file.read_bytes())
            with Image.open(file) as image:
                yield image if number % 5 == 0 else tmp_path / "frame.png"

    together = model.predict_batch(files) + model.predict_batch(fleeting())
    for ours, alone in zip(together, map(model.predict, files * 2), strict=True):
        assert (ours.label, ours.resized_from) == (alone.label, alone.resized_from)
        assert ours.classes[0].score == pytest.approx(alone.classes[0].score, abs=1e-4)
    with pytest.raises(wxb.ImageError, match="No such file"):
        model.predict_batch([*files, tmp_path / "gone.png"])
