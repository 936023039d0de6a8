"""Trained models against independent solvers, by an objective that is written out here."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from tests.samples import blobs
from wxb_trainer import train


def digits(count, classes=10):
    data = load_digits(n_class=classes)
    return (data.images[:count] * 15).astype(np.uint8), data.target[:count]


def centred(images):
    x = images.reshape(len(images), -1) / 255
    return x - x.mean(axis=0)


def objective(loss, W, b, x, labels, reg, delta=1):
    scores, true = x @ W.T + b, (np.arange(len(x)), labels)
    margins = np.maximum(0, scores - scores[true][:, None] + delta)
    margins[true] = 0
    totals = {
        "softmax": -log_softmax(scores, axis=1)[true].sum(),
        "svm": margins.sum(),
        "squared-svm": (margins**2).sum(),
    }
    return totals[loss] / len(x) + reg * (W**2).sum()


def ours(images, labels, loss, reg=None, delta=1):
    training = train((images, labels), loss=loss, reg=reg, delta=delta)
    weights, summary = training.model.weights.astype(float), training.summary
    weights *= summary.temperature
    assert summary.converged
    W, b = 255 * weights[:, :-1], weights[:, -1]
    reached = objective(loss, W, b, centred(images), labels, summary.reg, delta)
    assert summary.objective == pytest.approx(reached, rel=1e-4)
    return reached, summary.reg


PROBLEMS = {
    "digits": digits(300, 5),
    "overlapping": blobs([150, 100, 10], (3, 3, 1), spread=80),
    "fewer images than pixels": blobs([8, 8, 8, 8], (6, 6, 3), spread=90),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("reg", [1, 1e-2, 1e-4, 1e-6, None])
def test_softmax_reaches_logistic_regressions_optimum(problem, reg):
    images, labels = PROBLEMS[problem]
    (reached, reg), x = ours(images, labels, "softmax", reg), centred(images)
    peer = LogisticRegression(
        C=1 / (2 * reg * len(x)), solver="newton-cg", tol=1e-10, max_iter=1000
    )
    peer.fit(x, labels)
    best = objective("softmax", peer.coef_, peer.intercept_, x, labels, reg)
    assert reached == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("reg", [1e-2, 1e-4])
def test_hundreds_of_classes_reach_it_too(reg):
    images, labels = blobs([5] * 210, (3, 3, 3), spread=90)
    x = centred(images)
    peer = LogisticRegression(C=1 / (2 * reg * len(x)), solver="newton-cg", tol=1e-10).fit(
        x, labels
    )
    best = objective("softmax", peer.coef_, peer.intercept_, x, labels, reg)
    assert ours(images, labels, "softmax", reg)[0] == pytest.approx(best, rel=1e-4)


def test_hundreds_of_tight_classes_take_few_steps():
    """A preconditioner that is only diagonal takes 14."""
    summary = train(blobs([10] * 200), reg=1e-5).summary
    assert summary.converged
    assert summary.curve[-1][0] <= 11


@pytest.mark.parametrize("reg", [1, 1e-2, 1e-4])
def test_two_classes_reach_the_classic_svms_optimum(reg):
    images, labels = digits(400)
    labels, x = labels % 2, centred(images)
    peer = SVC(kernel="linear", C=1 / (len(x) * reg), tol=1e-8).fit(x, labels)
    W, b = np.vstack([-peer.coef_, peer.coef_]) / 2, np.r_[-peer.intercept_, peer.intercept_] / 2
    best = objective("svm", W, b, x, labels, reg)
    assert ours(images, labels, "svm", reg)[0] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("loss", "tolerance"), [("svm", 1e-3), ("squared-svm", 1e-4)])
@pytest.mark.parametrize(("reg", "delta"), [(1, 1), (1e-2, 1), (1e-2, 10), (1e-4, 1), (None, 1)])
def test_the_hinge_losses_reach_a_convex_solvers_optimum(problem, loss, tolerance, reg, delta):
    images, labels = PROBLEMS[problem]
    reached, reg = ours(images, labels, loss, reg, delta)
    x, true = centred(images), np.eye(labels.max() + 1)[labels]
    W, b = cp.Variable((x.shape[1], true.shape[1])), cp.Variable((1, true.shape[1]))
    scores = x @ W + np.ones((len(x), 1)) @ b
    own = cp.sum(cp.multiply(scores, true), axis=1, keepdims=True) @ np.ones((1, true.shape[1]))
    margins = cp.pos(scores - own + delta * (1 - true))
    total = cp.sum(margins) if loss == "svm" else cp.sum_squares(margins)
    best = reg * cp.Problem(cp.Minimize(total / len(x) / reg + cp.sum_squares(W))).solve(
        cp.CLARABEL
    )
    assert reached == pytest.approx(best, rel=tolerance)


@pytest.mark.parametrize("loss", ["softmax", "svm", "squared-svm"])
def test_no_penalty_at_all_converges_on_overlapping_classes(loss):
    images, labels = PROBLEMS["overlapping"]
    free, slight = (ours(images, labels, loss, reg)[0] for reg in (0, 1e-7))
    assert free == pytest.approx(slight, rel=2e-3)


def test_the_bias_is_not_penalised():
    images, labels = blobs([90, 10])
    probability = train((images, labels), reg=1e6).model.predict(images[-1]).classes[0].probability
    assert probability == pytest.approx(0.9, abs=0.005)
