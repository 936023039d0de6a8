import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from tests.samples import blobs, noise
from wxb import WxbError
from wxb.kinds import LOSSES
from wxb_trainer import evaluate, train
from wxb_trainer.encoding import budget, stream
from wxb_trainer.optim import span
from wxb_trainer.training import fitting, problem, search, splits


@given(
    pairs=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3)), min_size=2, max_size=120),
    mixed=st.booleans(),
    seed=st.integers(0, 100),
)
def test_folds_keep_groups_together_and_leave_every_class_something_to_train_on(pairs, mixed, seed):
    groups, labels = np.transpose(pairs)
    labels = labels if mixed else groups % 4
    _, folds = splits.held_out(labels, groups, seed)
    for fold in folds:
        assert not set(groups[fold]) & set(groups[~fold])
        assert set(labels[~fold]) == set(labels)
    held = np.sum(folds, axis=0) if folds else np.zeros(len(labels))
    assert mixed or held.tolist() == [len(set(groups[labels == label])) > 1 for label in labels]
    assert held.max() <= 1


def test_a_single_split_is_stratified():
    labels = np.repeat([0, 1, 2], [3000, 1000, 5])
    _, [fold] = splits.held_out(labels, np.arange(len(labels)), 0)
    assert np.bincount(labels[fold]).tolist() == [600, 200, 1]


@pytest.mark.parametrize("mirror", [False, True])
def test_copies_cannot_inflate_the_held_out_accuracy(mirror):
    """The labels are random, so anything far above a half is leakage."""
    images, labels = noise(100, 12, 12, 3), np.arange(100) % 2
    copies = images[:, :, ::-1] if mirror else images
    data = np.concatenate([images, copies]), np.tile(labels, 2)
    assert train(data, mirror=mirror).summary.validation.accuracy < 0.66


def test_the_users_val_part_chooses_lambda_and_is_never_trained_on(tmp_path):
    (x, y), (xv, yv) = blobs([30, 30]), blobs([7, 7, 2], seed=1)
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_val=[*xv, x[0]], y_val=[*yv, y[0]])
    training = train(tmp_path / "d.npz", loss="squared-svm")
    summary, held_out = training.summary, training.summary.validation
    assert (held_out.method, held_out.images, held_out.seen) == ("the val part", 14, 1)
    assert (summary.images, held_out.unknown_classes) == (60, {"2": 2})
    alone = train((x, y), loss="squared-svm", reg=summary.reg)
    assert summary.objective == pytest.approx(alone.summary.objective, rel=1e-3)
    assert (training.model.features.mean_image == alone.model.features.mean_image).all()
    measured = evaluate(training.model, tmp_path / "d.npz")
    assert (measured.images, measured.seen, measured.on_training_data) == (14, 1, False)


def test_the_test_part_has_no_say_in_the_model():
    data = blobs([30, 30], spread=150)
    first, second = (train(data, test=blobs([9, 9], seed=s)).model.weights for s in (1, 2))
    assert (first == second).all()


@pytest.mark.parametrize("offset", [-5, 5])
def test_the_search_widens_until_the_best_is_inside(monkeypatch, offset):
    data, usual = blobs([200] * 3, spread=170), search.first_step
    expected = train(data).summary.reg
    monkeypatch.setattr(search, "first_step", lambda solver: usual(solver) + offset)
    summary = train(data).summary
    assert len(summary.search) > 3
    assert summary.search[0].reg > summary.reg > summary.search[-1].reg
    assert 0.09 < summary.reg / expected < 11


@pytest.mark.parametrize("features", ["pixels", "patches"])
def test_the_same_seed_gives_the_same_file(tmp_path, features):
    data = blobs([400] * 3, spread=150)
    first, again, other = (
        train(data, out=tmp_path / f"{n}.npz", seed=seed, features=features, filters=16)
        for n, seed in enumerate([1, 1, 2])
    )
    assert first.model.version == again.model.version
    # The seed itself is in the file, so another version alone would prove nothing.
    assert first.summary.search != other.summary.search
    assert (first.model.weights != other.model.weights).any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("features", ["pixels", "patches"])
@pytest.mark.parametrize("shape", [(8, 8, 3), (5, 12, 1), (70, 64, 3)])
def test_every_loss_learns_with_every_kind_of_features(tmp_path, loss, features, shape):
    options = {"loss": loss, "features": features, "filters": 16}
    training = train(
        blobs([5, 5], shape, 8), test=blobs([9, 9], shape, 8, 1), out=tmp_path / "m.npz", **options
    )
    assert training.summary.converged
    assert training.summary.test.accuracy > 0.9
    explanation = training.model.explain(noise(*shape))
    assert np.shape(explanation.contributions) == shape[:2]
    assert np.sum(explanation.contributions) + explanation.bias == pytest.approx(
        explanation.score, abs=1e-4
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("features", ["pixels", "patches"])
@pytest.mark.parametrize("side", [1, 6])
def test_constant_images_give_the_largest_class(loss, features, side):
    images = np.full((10, side, side), 7, np.uint8)
    training = train((images, [0] * 3 + [1] * 7), loss=loss, features=features, filters=4)
    assert training.model.predict(images[0]).label == "1"
    assert training.summary.converged


def test_a_thousand_classes_train():
    training = train(
        blobs([3] * 1000, (4, 4, 3), 5), test=blobs([1] * 1000, (4, 4, 3), 5, 1), reg=1e-4
    )
    assert training.summary.test.accuracy > 0.95


def test_a_class_of_one_image_is_trained_on_and_reported():
    training = train(blobs([20, 20, 1]))
    assert training.model.labels == ("0", "1", "2")
    assert training.summary.not_validated == ["2"]


def test_balance_helps_the_rare_class():
    data, test = blobs([100, 100, 5], spread=110), blobs([100] * 3, spread=110, seed=1)
    plain, balanced = (
        train(data, test=test, reg=0.1, balance=b).summary.test for b in (False, True)
    )
    assert balanced.classes[2].recall > plain.classes[2].recall + 0.2


def test_mirroring_teaches_the_mirror_image():
    images, labels = blobs([40] * 6)
    plain, mirrored = (train((images, labels), mirror=m).model for m in (False, True))
    flipped = images[:, :, ::-1], labels
    assert evaluate(mirrored, flipped).accuracy > 0.95 > evaluate(plain, flipped).accuracy


def test_features_on_disk_give_the_same_model(monkeypatch):
    data, options = blobs([300, 300]), {"features": "patches", "filters": 8}
    in_memory = train(data, **options).model.weights
    monkeypatch.setattr(budget, "IN_MEMORY_BYTES", 0)
    assert (train(data, **options).model.weights == in_memory).all()


def test_size_and_gray_apply_to_arrays_too():
    assert train(blobs([5, 5]), size=4, gray=True).model.shape == (4, 4, 1)


@pytest.mark.parametrize(
    "options", [{"loss": "l2"}, {"reg": -1}, {"reg": np.nan}, {"delta": 0}, {"size": 0}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(WxbError, match=next(iter(options))):
        train(blobs([5, 5]), **options)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_fit_in_the_span_is_the_fit_in_all_dimensions(monkeypatch, loss):
    data, options = blobs([15] * 4, (16, 16, 3), 200), {"loss": loss, "reg": 0.01}
    narrow = train(data, **options)
    monkeypatch.setattr(span, "MOST_ROWS", 0)
    wide = train(data, **options)
    assert narrow.summary.objective == pytest.approx(wide.summary.objective, rel=2e-3)
    new = blobs([5] * 4, (16, 16, 3), 200, seed=1)[0]
    assert narrow.model.scores(new) == pytest.approx(wide.model.scores(new), abs=0.05)


def test_large_pictures_are_never_all_held_as_floats():
    images, labels = noise(200, 256, 256, 3), np.arange(200) % 4
    tracemalloc.start()
    try:
        train((images, labels))
        assert tracemalloc.get_traced_memory()[1] < 4 * images.nbytes  # One copy in float32.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("classes", [150, 210])
def test_many_classes_are_searched_briefly_and_as_well(classes, monkeypatch):
    data, test = (
        blobs([count] * classes, (12, 12, 3), 110, seed) for seed, count in enumerate([22, 20])
    )
    brief = train(data, test=test).summary
    monkeypatch.setattr(problem, "MANY_CLASSES", 10**9)
    thorough = train(data, test=test).summary
    assert len(brief.search) <= len(thorough.search)
    assert brief.converged
    assert 0.95 > brief.test.accuracy > thorough.test.accuracy - 0.015


@pytest.fixture(scope="module")
def mislabelled():
    """200 classes with a quarter of the labels wrong, and how training on them goes."""
    images, labels = blobs([20] * 200, (16, 16, 3), 110)
    rng = np.random.default_rng(0)
    data = images, np.where(rng.random(len(labels)) < 0.25, rng.permutation(labels), labels)
    return data, train(data).summary


def test_many_classes_with_wrong_labels_get_the_figures_of_a_finished_fit(mislabelled, monkeypatch):
    data, brief = mislabelled
    monkeypatch.setattr(
        problem.Problem, "fit_for_figures", lambda self, reg, fold: self.fit(reg, ~fold)
    )
    exact = train(data).summary.validation.accuracy
    assert abs(brief.validation.accuracy - exact) < 0.01
    monkeypatch.setattr(fitting, "confirmed", lambda _, found, folds: found)
    unfinished = train(data).summary.validation.accuracy
    assert unfinished > exact + 0.02, "This data would not show the difference."


def test_no_fold_starts_from_a_fit_that_saw_it(monkeypatch):
    """A fit that stops early would remember those images, and look too good on them."""
    starts, fit = [], problem.Problem.fit_for_ranking

    def watched(self, reg, fold):
        starts.append(self.solver.point.weights.any())
        return fit(self, reg, fold)

    monkeypatch.setattr(problem.Problem, "fit_for_ranking", watched)
    train(blobs([20, 20]))
    assert starts[:6] == [False] * 5 + [True]


def test_a_ranking_that_misleads_is_put_right_by_finished_fits(mislabelled, monkeypatch):
    data, brief = mislabelled

    def misled(*arguments):
        found = search.search(*arguments)
        return replace(found, best=structs.replace(found.best, reg=brief.reg / 10))

    monkeypatch.setattr(fitting, "search", misled)
    righted = train(data).summary
    assert righted.reg >= brief.reg
    assert righted.validation.accuracy > brief.validation.accuracy - 0.01


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"size": 256}, "a smaller --size"),
        ({"features": "patches", "filters": 8192}, "fewer --filters"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_image_is_read(monkeypatch, options, remedy):
    monkeypatch.setattr(budget, "granted_memory", lambda: 2**30)
    monkeypatch.setattr(stream, "read", None)
    with pytest.raises(WxbError, match=f"GB of memory, and 1.1 GB is allowed.*{remedy}"):
        train(blobs([20] * 500, (2, 2, 3)), **options)
