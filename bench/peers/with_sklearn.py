"""scikit-learn's side of the training benchmark. Each job prints its seconds."""

import signal
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._linear_loss import LinearModelLoss
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits


def prepared(file, reg):
    """Centred float32 pixels, which are not timed, and the C that equals our λ."""
    with np.load(file) as arrays:
        x, y = arrays["images"], arrays["labels"]
    x = x.reshape(len(x), -1) / np.float32(255)
    return x - x.mean(axis=0), y, 1 / (2 * float(reg) * len(x))


def softmax(file, reg, target, solver, threads):
    """Stopped the moment that it reaches the target, which a user could not know to do."""
    x, y, C = prepared(file, reg)
    evaluate = LinearModelLoss.loss_gradient
    value = LinearModelLoss.loss

    def check(objective):
        if objective <= float(target):
            print(time.perf_counter() - start)
            sys.exit()
        return objective

    def checked(*arguments, **options):
        objective, gradient = evaluate(*arguments, **options)
        return check(objective), gradient

    LinearModelLoss.loss_gradient = checked
    LinearModelLoss.loss = lambda *arguments, **options: check(value(*arguments, **options))
    with threadpool_limits(int(threads)):
        start = time.perf_counter()
        LogisticRegression(C=C, solver=solver, tol=1e-12, max_iter=3000).fit(x, y)
    print("inf")


def svm(file, reg, loss, seconds):
    x, y, C = prepared(file, reg)
    signal.alarm(int(seconds))
    start = time.perf_counter()
    LinearSVC(C=C, loss=loss, dual=True).fit(x, y)
    print(time.perf_counter() - start)


def rows(file, reg):
    """One fit with the default tolerance, on float32 features that are ready."""
    with np.load(file) as arrays:
        x, y = arrays["x"], arrays["labels"]
    start = time.perf_counter()
    LogisticRegression(C=1 / (2 * float(reg) * len(x)), max_iter=1000).fit(x, y)
    print(time.perf_counter() - start)


def folder(root):
    """The script that a scikit-learn user writes: load, fit once with a good C, and score."""

    def load(part):
        paths = sorted(Path(root, part).glob("*/*"))
        x = np.array([np.asarray(Image.open(path).convert("RGB")).ravel() for path in paths])
        return x / np.float32(255), [path.parent.name for path in paths]

    (x, y), (x_test, y_test) = load("train"), load("test")
    mean = x.mean(axis=0)
    model = LogisticRegression(C=1 / (2e-3 * len(x))).fit(x - mean, y)
    assert model.score(x_test - mean, y_test) > 0.4


{"softmax": softmax, "svm": svm, "rows": rows, "folder": folder}[sys.argv[1]](*sys.argv[2:])
