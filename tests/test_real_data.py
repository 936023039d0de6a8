"""Default settings on CIFAR-10 and Fashion-MNIST."""

import io

import numpy as np
import pytest
import requests
from PIL import Image

from tests.processes import wxb_json
from wxb.locate import BUNDLED
from wxb_trainer import datasets, evaluate, train


@pytest.mark.parametrize(
    ("loss", "least"), [("softmax", 0.405), ("svm", 0.39), ("squared-svm", 0.385)]
)
def test_cifar10_accuracy(cifar10, tmp_path, loss, least):
    summary = wxb_json("train", cifar10, "--loss", loss, cwd=tmp_path)
    assert summary["converged"]
    assert summary["test"]["images"] + summary["test"]["seen"] == 10_000
    assert summary["test"]["seen"] < 150
    assert summary["test"]["accuracy"] >= least


@pytest.mark.parametrize(
    ("loss", "reg", "optimum", "tolerance"),
    [
        ("softmax", 1e-3, 1.68155, 1e-4),
        ("svm", 1e-2, 4.1731, 1e-3),
        ("squared-svm", 1e-2, 4.76001, 1e-4),
    ],
)
def test_cifar10_objectives_reach_the_known_optima(cifar10, loss, reg, optimum, tolerance):
    objective = train(cifar10 / "train", loss=loss, reg=reg).summary.objective
    assert objective == pytest.approx(optimum, rel=tolerance)


@pytest.mark.parametrize(("name", "least"), [("softmax", 0.405), ("svm", 0.39), ("patches", 0.76)])
def test_the_bundled_models_accuracy(cifar10, name, least):
    assert evaluate(f"cifar10-{name}", cifar10).accuracy >= least


@pytest.mark.parametrize(("features", "least"), [("pixels", 0.842), ("patches", 0.91)])
def test_fashion_mnist_accuracy(fashion_mnist, features, least):
    assert train(fashion_mnist, features=features).summary.test.accuracy >= least


@pytest.mark.parametrize("name", ["cifar10", "fashion_mnist"])
def test_patches_are_no_worse_than_pixels_on_thirty_images_a_class(request, name):
    with datasets.open_data(request.getfixturevalue(name)) as parts:
        listing = parts["train"]()

    def sample(start, stop):
        rows = np.concatenate([np.flatnonzero(listing.labels == k)[start:stop] for k in range(10)])
        images = [listing.images[row] for row in rows]
        return [
            Image.open(listing.root / i).convert("RGB") if isinstance(i, str) else i for i in images
        ], listing.labels[rows]

    pixels, patches = (
        train(sample(0, 30), test=sample(30, 230), features=kind).summary.test.accuracy
        for kind in ("pixels", "patches")
    )
    assert patches >= pixels


def test_all_test_images_over_http_match_evaluate_and_the_formula(cifar10, bundled):
    with np.load(BUNDLED / "cifar10-softmax.npz") as file:
        weights, mean_image, labels = file["weights"], file["mean_image"], file["labels"].tolist()
    confusion = np.zeros((10, 10), int)
    with requests.Session() as session:
        session.trust_env = False
        for path in cifar10.glob("test/*/*.jpg"):
            answer = session.post(f"{bundled.url}/predict", data := path.read_bytes()).json()
            pixels = np.asarray(Image.open(io.BytesIO(data)))
            expected = weights @ np.append((pixels - mean_image).ravel(), 1)
            assert all(
                abs(c["score"] - expected[labels.index(c["label"])]) < 1e-4
                for c in answer["classes"]
            )
            confusion[labels.index(path.parent.name), labels.index(answer["label"])] += 1
    assert confusion.sum() == 10_000
    measured = wxb_json("evaluate", "cifar10-softmax", cifar10)
    assert measured["accuracy_all"] == confusion.trace() / 10_000
    left_out = confusion - measured["confusion"]
    assert (left_out.min(), left_out.sum()) == (0, measured["seen"])


@pytest.mark.parametrize(
    ("name", "features", "least"),
    [
        ("flowers", "auto", 0.94),
        ("waste", "auto", 0.84),
        ("steel", "auto", 0.98),
        ("flowers", "mobilenet", 0.87),
        ("waste", "mobilenet", 0.78),
        ("steel", "mobilenet", 0.96),
    ],
)
def test_accuracy_on_photos(photo_sets, weights, name, features, least):
    training = train(photo_sets / name, features=features, weights=weights)
    assert training.model.header.features == features.replace("auto", "dinov2")
    assert training.summary.test.accuracy >= least
