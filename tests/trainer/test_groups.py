"""Copies must flatter no figure. The labels are arbitrary, so only a copy can give one away."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from scipy import sparse, stats

import wxb as library
from tests.processes import wxb
from tests.samples import ROOT, encoded, noise
from wxb_trainer import evaluate, train
from wxb_trainer.copies import likeness
from wxb_trainer.copies.groups import joined
from wxb_trainer.evaluation.statistics import chance_of, interval


def picture(seed):
    return Image.fromarray(noise(5, 5, 3, seed=seed)).resize((100, 100), Image.BICUBIC)


def shifted(image, across, down):
    return ImageEnhance.Brightness(
        image.crop((3 + across, 3 + down, 97 + across, 97 + down))
    ).enhance(1 + across / 40)


def saved_again(image, side=70):
    return Image.open(io.BytesIO(encoded(image.resize((side, side)), "JPEG", quality=60)))


COPIES = {
    "saved again": lambda image: [image, saved_again(image), saved_again(image, 150)],
    "a burst": lambda image: [shifted(image, *by) for by in ((0, 0), (3, 0), (0, -3))],
    "mirrored": lambda image: [image, ImageOps.mirror(image)],
    "turned a little": lambda image: [image, image.rotate(4), image.rotate(-4)],
}


def write(root, copies=lambda image: [image], seeds=range(40), name="{seed}-{n}.png"):
    for seed in seeds:
        (root / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        for n, image in enumerate(copies(picture(seed))):
            image.save(root / "ab"[seed % 2] / name.format(seed=seed, n=n))
    return root


def half_turns(image):
    """Copies that their looks do not give away."""
    return [image, image.rotate(90), image.rotate(180)]


@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.parametrize("large", [False, True])
def test_copies_make_one_group(tmp_path, monkeypatch, kind, large):
    if large:
        monkeypatch.setattr(likeness, "_ALL_PAIRS_UP_TO", 0)
    summary = train(write(tmp_path, COPIES[kind]), features="pixels").summary
    assert summary.distinct == summary.validation.groups == 40
    assert summary.validation.accuracy < 0.75
    assert np.ptp(summary.validation.interval) > 0.25


def test_groups_are_named_by_roboflow_by_a_pattern_or_by_a_table(tmp_path):
    roboflow = write(tmp_path / "r", half_turns, name="{seed}_jpg.rf.{n}abcdef012.png")
    plain = write(tmp_path / "p", half_turns)
    rows = (f"p/{f.parent.name}/{f.name},{f.parent.name},{f.stem[:-2]}" for f in plain.glob("*/*"))
    (tmp_path / "t.csv").write_text("file,label,group\n" + "\n".join(rows))
    runs = (roboflow, {}), (plain, {"group": r"(\d+)-"}), (tmp_path / "t.csv", {}), (plain, {})
    distinct = [train(data, size=8, **options).summary.distinct for data, options in runs]
    assert distinct[:3] == [40] * 3
    assert distinct[3] > 110
    with pytest.raises(library.DataError, match="matches no path"):
        train(plain, group="patient")


def test_a_class_that_is_one_video_is_not_validated(tmp_path):
    write(tmp_path)
    (tmp_path / "video").mkdir()
    for frame in range(30):
        shifted(picture(99), frame % 5 - 2, frame // 5 - 3).save(tmp_path / f"video/{frame}.png")
    summary = train(tmp_path, features="pixels").summary
    assert (summary.distinct, summary.not_validated) == (41, ["video"])


@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_training_images_are_left_out_of_test_figures(tmp_path, kind):
    write(tmp_path / "train")
    write(tmp_path / "test", seeds=range(100, 130))
    fresh = train(tmp_path, features="pixels").summary.test
    write(tmp_path / "test", lambda image: COPIES[kind](image)[1:2], range(20))
    trained = train(tmp_path, features="pixels", out=tmp_path / "m.npz").summary.test
    for result in trained, evaluate(tmp_path / "m.npz", tmp_path / "test"):
        assert (result.images, result.seen, result.accuracy) == (30, 20, fresh.accuracy)
        assert result.accuracy_all != result.accuracy
    assert (
        "Copies of training images left out: 20"
        in wxb("evaluate", tmp_path / "m.npz", tmp_path).stdout
    )


def test_a_named_group_is_seen_too_from_the_file_alone(tmp_path):
    options = {"group": r"(\d+)-"}
    train(write(tmp_path / "a"), size=8, out=tmp_path / "m.npz", **options)
    later = write(tmp_path / "b", lambda image: [image.rotate(90)], range(30, 60))
    assert evaluate(tmp_path / "m.npz", later, **options).seen == 10


def test_one_picture_under_two_labels_is_named(tmp_path):
    saved_again(picture(0)).save(write(tmp_path / "d") / "b/again.jpg")
    warnings = wxb("train", tmp_path / "d", "--size", 32, cwd=tmp_path).stderr
    assert "several labels: 'a/0-0.png', 'b/again.jpg'" in warnings


def test_a_class_that_the_model_lacks_is_in_the_headline(tmp_path):
    train(write(tmp_path / "d"), size=32, out=tmp_path / "m.npz")
    (write(tmp_path / "e", seeds=range(50, 60)) / "b").rename(tmp_path / "e/new")
    headline = wxb("evaluate", tmp_path / "m.npz", tmp_path / "e").stdout.splitlines()[0]
    assert "with the 5 of 'new', which the model lacks" in headline


def test_a_format_1_model_still_recognises_its_training_data():
    stored = ROOT / "tests/core/stored"
    images, labels = noise(20, 8, 8, 3, seed=5), np.arange(20) % 2
    assert evaluate(stored / "v1-fingerprint.npz", (images, labels)).on_training_data
    assert not evaluate(stored / "v1-fingerprint.npz", (255 - images, labels)).on_training_data


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_joining_agrees_with_scipys_connected_components(pairs):
    left, right = np.transpose(pairs)
    graph = sparse.coo_matrix((np.ones(len(left)), (left, right)), (30, 30))
    components = sparse.csgraph.connected_components(graph)[1]
    lowest = [np.flatnonzero(components == each)[0] for each in components]
    assert joined(np.arange(30), left, right).tolist() == lowest


@given(right=st.integers(0, 50), wrong=st.integers(1, 50), copies=st.integers(1, 4))
def test_the_statistics_agree_with_scipy_and_count_groups(right, wrong, copies):
    test, groups = (
        stats.binomtest(right, right + wrong),
        np.repeat(np.arange(right + wrong), copies),
    )
    expected = test.proportion_ci(method="wilson")
    assert interval(right / (right + wrong), groups) == pytest.approx(expected, abs=1e-4)
    gains = np.repeat([1, -1], [right * copies, wrong * copies])
    assert chance_of(gains, groups) == pytest.approx(test.pvalue, abs=1e-9)
