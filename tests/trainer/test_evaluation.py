import numpy as np
import pytest
from sklearn import metrics

from tests.processes import wxb
from tests.samples import HOSTILE, blobs, write_folder
from wxb import DataError
from wxb.answers import softmax
from wxb_trainer import evaluate, train

TRAINING = blobs([200, 100, 60, 40], spread=200)
IMAGES, LABELS = blobs([150, 100, 50, 50], spread=200, seed=1)


@pytest.fixture(scope="module")
def model():
    return train(TRAINING, reg=0.01).model


def test_the_figures_agree_with_scikit_learn(model):
    result, chances = evaluate(model, (IMAGES, LABELS)), softmax(model.scores(IMAGES))
    guesses = chances.argmax(axis=1)
    assert result.accuracy == metrics.accuracy_score(LABELS, guesses) < 0.9
    assert result.baseline == 150 / 350
    assert result.top_k[2] == metrics.top_k_accuracy_score(LABELS, chances, k=2)
    assert result.confusion == metrics.confusion_matrix(LABELS, guesses).tolist()
    precision, recall, *_ = metrics.precision_recall_fscore_support(LABELS, guesses)
    assert [each.precision for each in result.classes] == pytest.approx(precision)
    assert [each.recall for each in result.classes] == pytest.approx(recall)
    assert result.log_loss == pytest.approx(metrics.log_loss(LABELS, chances), rel=1e-5)
    gaps, _ = np.histogram(chances.max(1), 15, (0, 1), weights=chances.max(1) - (guesses == LABELS))
    assert result.calibration_error == pytest.approx(abs(gaps).sum() / 350, rel=1e-4)


def test_an_svm_gets_no_figures_that_need_probabilities():
    result = evaluate(train(TRAINING, loss="svm", reg=1).model, (IMAGES, LABELS))
    assert result.log_loss is result.calibration_error is result.reliability is None


def test_classes_are_matched_by_name_and_extra_ones_reported(model):
    names = np.array(["0", "1", "2", "new"])[LABELS]
    result = evaluate(model, (IMAGES[150:], names[150:]))
    assert result.unknown_classes == {"new": 50}
    assert [each.images for each in result.classes] == [0, 100, 50, 0]
    with pytest.raises(DataError, match="no name in common"):
        evaluate(model, (IMAGES[-9:], names[-9:]))


def test_training_data_is_recognised_in_any_order_and_in_part(model):
    assert evaluate(model, (TRAINING[0][::-90], TRAINING[1][::-90])).on_training_data
    assert not evaluate(model, (IMAGES, LABELS)).on_training_data


@pytest.mark.parametrize("loss", ["softmax", "svm"])
def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path, page, loss):
    data = write_folder(tmp_path / "data", {HOSTILE: 8, "猫": 8, "café": 8})
    train(data, loss=loss, out=tmp_path / "m.npz")
    (data / "猫/8.png").rename(data / "café" / f"{HOSTILE}.png")
    assert wxb("evaluate", "m.npz", data, "--report", "r.html", cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator("th.name").all_inner_texts() == [HOSTILE, "café", "猫"]
    assert page.locator("figcaption code").all_inner_texts() == [f"café/{HOSTILE}.png"]
    assert page.locator("svg").count() == (5 if loss == "softmax" else 4)
    assert page.evaluate(
        "[...document.images].every(i => i.naturalWidth && i.src.startsWith('data:'))"
    )
    assert "own training data" in page.inner_text(".warning")
