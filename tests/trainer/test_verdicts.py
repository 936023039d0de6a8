"""Verdicts, probabilities, the audit, comparing two models, and sorting into folders."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import optimize, special, stats

import wxb as library
from tests.processes import wxb, wxb_json
from tests.samples import HOSTILE, SHIP, blobs, model_bytes, noise, scene, write_photos
from wxb.kinds import LOSSES
from wxb_trainer import audit, evaluate, train
from wxb_trainer.auditing import audited
from wxb_trainer.options import FeatureOptions
from wxb_trainer.sorting import NOT_SURE, folder_name
from wxb_trainer.training import thresholds


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 60, side=48)


@given(wrong=st.integers(0, 300), max_error=st.floats(0.01, 0.3))
def test_the_bound_is_close_to_the_exact_binomial_one_and_safe(wrong, max_error):
    count = np.ceil(thresholds.images_needed(wrong, max_error))
    assert 0.025 < stats.binom.cdf(wrong, count, max_error) < 0.075


@pytest.mark.parametrize("floor", [0.0, 0.03, 0.06])
def test_the_promise_is_broken_in_at_most_a_tenth_of_runs(floor):
    """An answer of confidence c is wrong with the chance floor + 0.3·(1 − c)²."""
    rng, broken = np.random.default_rng(0), 0
    for _ in range(400):
        confidence = rng.random(600)
        right = rng.random(600) > floor + 0.3 * (1 - confidence) ** 2
        least = thresholds.least_confidence(confidence, right, 1, 0.05)
        broken += least is not None and floor + 0.1 * (1 - least) ** 2 > 0.05
    assert broken <= 40


def test_the_temperature_agrees_with_scipy():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 6, (3000, 4)).astype(np.float32)
    labels = (scores / 3 + rng.gumbel(size=scores.shape)).argmax(axis=1)

    def loss(temperature):
        return -special.log_softmax(scores / temperature, axis=1)[np.arange(3000), labels].mean()

    best = optimize.minimize_scalar(loss, bounds=(0.1, 20)).x
    assert thresholds.temperature(scores, labels, np.ones(3000)) == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("max_error", [0.05, 0.15])
def test_sure_answers_keep_the_promise_on_new_images(loss, max_error):
    data, test = (blobs([700] * 3, spread=190, seed=seed) for seed in (0, 1))
    result = train(data, test=test, loss=loss, max_error=max_error).summary.test
    assert max_error / 3 < result.sure.error < max_error < 1 - result.accuracy
    assert result.verdicts["ambiguous"].error > 1 - result.accuracy
    assert 0.005 < result.verdicts["unfamiliar"].share < 0.05
    assert loss != "softmax" or result.calibration_error < 0.04


@pytest.mark.parametrize("features", ["pixels", "patches", "own"])
def test_blank_and_noise_frames_are_never_sure(photos, own_encoder, tmp_path, features):
    import onnxruntime

    features = own_encoder if features == "own" else features
    model = train(
        photos, features=features, filters=16, max_error=0.1, out=tmp_path / "m.npz"
    ).model
    frames = [np.full((90, 120, 3), level, np.uint8) for level in (0, 128, 255)]
    frames += [noise(*size, 3) for size in (model.shape[:2], (64, 64), (480, 640))]
    assert {each.verdict for each in model.predict_batch(frames)} == {"unfamiliar"}
    own = np.array([Image.open(file).resize(model.shape[:2]) for file in photos.glob("*/*")])
    pixels = np.array([*own, np.zeros(model.shape), noise(*model.shape)], np.uint8)
    assert (model.answers(own).verdicts == 0).mean() > 0.8
    assert wxb("export", tmp_path / "m.npz", tmp_path / "m.onnx").returncode == 0
    [exported] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["verdict"], {"pixels": pixels}
    )
    assert exported.tolist() == model.answers(pixels).verdicts.tolist()


def test_with_too_few_images_nothing_is_sure_and_the_summary_says_why(tmp_path):
    data = write_photos(tmp_path / "d", 10, side=48)
    assert (
        "held-out pictures are too few (it takes 52 or more)"
        in wxb("train", data, cwd=tmp_path).stdout
    )
    assert wxb_json("predict", "d-softmax", data / "red/0-0.png", cwd=tmp_path)["verdict"] != "sure"
    assert train(data, reg=1).model.predict(SHIP).verdict is None


def test_an_unknown_decision_is_refused(photos, tmp_path):
    train(photos, out=tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        np.savez(
            tmp_path / "new.npz",
            **{**file, "meta": str(file["meta"]).replace("thresholds", "votes")},
        )
    with pytest.raises(library.ModelError, match=r"'votes'.*decision"):
        library.load(tmp_path / "new.npz")


def test_the_audit_finds_each_problem_and_changes_nothing(photos, tmp_path, page):
    data = shutil.copytree(photos, tmp_path / "d")
    (data / "red/0-1.png").rename(data / f"blue/{HOSTILE}.png")
    Image.open(data / "red/0-2.png").save(data / "red/again.jpg", quality=95)
    shutil.copy(data / "blue/0-3.png", data / "red/both.png")
    Image.new("RGB", (48, 48), "white").save(data / "red/white.png")
    Image.fromarray(noise(32, 32, 3) // 128 * 255).save(data / "blue/stranger.png")
    (data / "red/=cut.png").write_bytes(SHIP.read_bytes()[:99])
    before = {file: file.read_bytes() for file in data.glob("*/*")}
    result = wxb("audit", data, "--json", "--report", tmp_path / "a.html")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert {(each["filename"], each["problem"], each.get("suggested")) for each in lines[:2]} == {
        (f"blue/{HOSTILE}.png", "wrong_label", "red"),
        ("red/both.png", "conflict", "blue"),
    }
    assert [(each["filename"], each["problem"]) for each in lines[2:]] == [
        ("blue/0-3.png", "conflict"),
        ("blue/stranger.png", "outlier"),
        ("red/white.png", "blank"),
        ("red/=cut.png", "unreadable"),
        ("red/again.jpg", "duplicate"),
    ]
    rows = list(csv.DictReader(io.StringIO(wxb("audit", data, "--csv").stdout)))
    assert [row["filename"] for row in rows] == [each.filename for each in audit(data)]
    assert before == {file: file.read_bytes() for file in data.glob("*/*")}
    assert "wxb audit" in wxb("train", data, cwd=tmp_path).stdout
    assert "wxb audit" not in wxb("train", photos, cwd=tmp_path).stdout

    page.goto((tmp_path / "a.html").as_uri())
    assert (
        page.inner_text("#wrong_label figcaption")
        == f"Labelled blue, looks like red\nblue/{HOSTILE}.png"
    )
    assert page.locator("#duplicate .set code").all_inner_texts() == [
        "red/0-2.png",
        "red/again.jpg",
    ]
    assert page.locator("#conflict .set img").count() == 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_two_models_are_compared_on_the_same_unseen_images(tmp_path):
    images, labels = blobs([100] * 3, spread=130, seed=1)
    np.savez(tmp_path / "d.npz", images=images, labels=labels)
    new = train(blobs([200] * 3, spread=130), out=tmp_path / "new.npz").model
    old = train((images[95:105], labels[95:105]), out=tmp_path / "old.npz").model
    result, unseen = evaluate(new, (images, labels), against=old).against, np.r_[:95, 105:300]
    ours, theirs = ((each.scores(images).argmax(axis=1) == labels)[unseen] for each in (new, old))
    assert (result.images, result.seen, result.old.lacks) == (290, 10, ["2"])
    assert (result.new.accuracy, result.old.accuracy) == (ours.mean(), theirs.mean())
    assert (result.fixed, result.broken) == ((ours & ~theirs).sum(), (theirs & ~ours).sum())
    assert result.classes[0].label == "2"
    for pair, words in (
        ("new old", "better, by more"),
        ("old new", "worse, by more"),
        ("new new", "exactly the same"),
    ):
        first, second = (f"{name}.npz" for name in pair.split())
        assert words in wxb("evaluate", first, "d.npz", "--against", second, cwd=tmp_path).stdout
    twin = train(blobs([200] * 3, spread=130, seed=2)).model
    assert (
        "could well be chance" in evaluate(new, (images, labels), against=twin).against.conclusion
    )


def test_into_copies_by_label_and_never_replaces_or_moves(photos, tmp_path):
    train(photos, out=tmp_path / "m.npz", max_error=0.1)
    new = write_photos(tmp_path / "new", 1, side=48)
    Image.new("RGB", (9, 9)).save(new / "black.png")
    (new / "sorted/red").mkdir(parents=True)
    scene().save(new / "sorted/red/0-0.png")
    before = {file: file.read_bytes() for file in new.rglob("*.png")}
    for _ in range(2):
        assert wxb("predict", tmp_path / "m.npz", new, "--into", new / "sorted").returncode == 0
    after = {file: file.read_bytes() for file in new.rglob("*.png")}
    assert before.items() <= after.items()
    added = {str(file.relative_to(new / "sorted")) for file in after.keys() - before.keys()}
    assert added == {"red/0-0 (2).png", "blue/0-0.png", "_not-sure/black.png"}


def test_a_class_name_cannot_leave_the_folder(tmp_path):
    (tmp_path / "m.npz").write_bytes(model_bytes(labels=["../../out", "/../out"]))
    assert wxb("predict", "m.npz", SHIP, "--into", "a/b", cwd=tmp_path).returncode == 0
    assert [file.parent.parent for file in tmp_path.rglob("ship.png")] == [tmp_path / "a/b"]


@given(st.sets(st.text(max_size=300) | st.sampled_from(["..", ".", NOT_SURE, "a/b", "a%2Fb", "%"])))
def test_every_label_gets_a_harmless_folder_of_its_own(labels):
    names = {folder_name(label) for label in labels}
    assert len(names) == len(labels)
    assert not any(
        name in (NOT_SURE, "") or name[0] == "." or "/" in name or len(name.encode()) > 255
        for name in names
    )


@pytest.mark.parametrize("classes", [4, 100])
def test_no_image_has_a_part_in_its_own_held_out_score(classes):
    """The labels are arbitrary, and the images are few enough to be learnt by heart."""
    data = noise(800, 32, 32, 3), np.arange(800) % classes
    assert train(data).summary.validation.accuracy < 1 / classes + 0.05
    with audited(data, FeatureOptions()) as result:
        assert result.accuracy < 1 / classes + 0.05
