"""Nearest neighbour beside the linear models on CIFAR-10: accuracy, stored size, time per image.

python examples/nearest_neighbour.py [DATA]
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import wxb
from wxb.arrays import Bytes, Floats, Integers
from wxb.images import Rule
from wxb.locate import BUNDLED
from wxb_trainer.datasets import open_data
from wxb_trainer.encoding.stream import Decoded, decode_all


def flat(pixels: Bytes) -> Floats:
    return pixels.reshape(len(pixels), -1).astype(np.float32)


def by_neighbour(neighbours: KNeighborsClassifier, pixels: Bytes) -> Integers:
    return np.asarray(neighbours.predict(flat(pixels)))


def by_score(model: wxb.Model, pixels: Bytes) -> Integers:
    return np.asarray(model.scores(pixels).argmax(axis=1))


def report(name: str, size: int, classify: Callable[[Bytes], Integers], test: Decoded) -> None:
    accuracy = (classify(test.pixels) == test.labels).mean()
    seconds = []
    with threadpool_limits(1):  # One image at a time on one core, as a service would get them.
        for image in test.pixels[:25]:
            start = time.perf_counter()
            classify(image[None])
            seconds.append(time.perf_counter() - start)
    print(f"{name:22} {accuracy:8.1%} {size / 1e6:9.2f} MB {np.median(seconds) * 1e3:10.3f} ms")


def main(data: str = "cifar10") -> None:
    with open_data(data) as parts:
        train, test = (decode_all(parts[part](), Rule((32, 32, 3))) for part in ("train", "test"))
    print(f"{'':22} {'accuracy':>8} {'stored':>12} {'per image':>13}")
    for name in "cifar10-softmax", "cifar10-svm", "cifar10-patches":
        file = BUNDLED / f"{name}.npz"
        report(name, file.stat().st_size, partial(by_score, wxb.load(file)), test)
    for p in 2, 1:
        neighbours = KNeighborsClassifier(1, p=p).fit(flat(train.pixels), train.labels)
        report(
            f"nearest neighbour, L{p}", train.pixels.nbytes, partial(by_neighbour, neighbours), test
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
