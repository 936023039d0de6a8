import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from tests.samples import noise
from wxb_trainer.optim.losses import Hinge, Softmax, SquaredHinge
from wxb_trainer.optim.matrix import Matrix

LOSSES = [Softmax(), Hinge(2), Hinge(1, rounding=0.7), SquaredHinge(2), SquaredHinge(1, rounding=3)]


@pytest.mark.parametrize(
    ("loss", "scores", "expected"),
    [
        (Hinge(10), [13, -7, 11], 8),
        (SquaredHinge(10), [13, -7, 11], 64),
        (Hinge(), [10, 9, 9], 0),
        (Hinge(), [10, -100, -100], 0),
        (Softmax(), [123, 456, 789], 666),
        (Softmax(), [1, -2, 0], -np.log(0.7054)),
    ],
)
def test_the_worked_examples_hold(loss, scores, expected):
    assert loss(np.float32([scores]), np.array([0]))[0] == pytest.approx([expected], abs=1e-4)


def test_a_tiny_cross_entropy_keeps_its_precision():
    scores = np.float32([[20, 0, 1]])
    expected = -log_softmax(scores.astype(float), axis=1)[:, 0]
    assert Softmax()(scores, np.array([0]))[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@given(seed=st.integers(0, 10**6), classes=st.integers(2, 7))
def test_gradients_agree_with_finite_differences(loss, seed, classes):
    scores, label = np.random.default_rng(seed).normal(0, 2, classes), np.array([seed % classes])
    numeric = approx_fprime(scores, lambda s: loss(s[None], label)[0][0], 1e-7)
    assert loss(scores[None], label)[1][0] == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("loss", [each for each in LOSSES if each != Hinge(2)], ids=repr)
@given(seed=st.integers(0, 10**6))
def test_curvatures_agree_with_finite_differences(loss, seed):
    scores, label = np.random.default_rng(seed).normal(0, 1, 4), np.array([seed % 4])
    [u], [v] = loss.curvature(scores[None], label)
    ties = np.outer(u, v) + np.outer(v, u)
    numeric = approx_fprime(scores, lambda s: loss(s[None], label)[1][0], 1e-7)
    assert np.diag(ties.sum(axis=1)) - ties == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1300, 50), (200, 7000)])
def test_tiled_products_equal_the_plain_ones(shape):
    stored, rng = noise(*shape), np.random.default_rng(0)
    x = np.column_stack([(stored - stored.mean(axis=0)) / 255, np.ones(len(stored))])
    weights = rng.standard_normal((3, shape[1] + 1), np.float32)
    slopes = rng.standard_normal((shape[0], 3), np.float32)
    assert Matrix(stored, 1 / 255).scores(weights) == pytest.approx(x @ weights.T, abs=1e-3)
    assert Matrix(stored, 1 / 255).gradient(slopes) == pytest.approx(slopes.T @ x, abs=1e-3)
