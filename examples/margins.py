"""Fit 2-D points with wxb's solver, and draw how λ and Δ move the regions and the margins.

python examples/margins.py [FILE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from wxb.answers import softmax
from wxb.arrays import Floats
from wxb_trainer.optim import losses
from wxb_trainer.optim.matrix import Matrix
from wxb_trainer.optim.solver import Solver

COLOURS = np.array([to_rgb(colour) for colour in ("#2459d6", "#d64524", "#1f9d6b")])
LABELS = np.repeat(range(3), 30)
CENTRES = np.array([[-1.6, -0.9], [1.6, -0.9], [0, 1.5]])
POINTS = CENTRES[LABELS] + np.random.default_rng(3).normal(0, 0.7, (len(LABELS), 2))


def draw(axes: Axes, loss: str, reg: float, delta: float) -> None:
    matrix = Matrix(POINTS)
    weights = Solver(matrix, LABELS, 3, losses.named(loss, delta)).fit(reg).weights
    x, y = np.meshgrid(*[np.linspace(-4, 4, 400)] * 2)
    scores: Floats = (np.dstack([x, y]).astype(np.float32) - matrix.mean) @ weights[
        :, :-1
    ].T + weights[:, -1]
    lead = np.ptp(np.sort(scores)[..., 1:], axis=-1)
    # An SVM's region is paler inside the margin; softmax's fades with its probability.
    strength = (
        1.5 * softmax(scores).max(axis=-1) - 0.5
        if loss == "softmax"
        else 0.3 + 0.7 * (lead > delta)
    )
    shades = 1 - 0.35 * strength[..., None] * (1 - COLOURS[scores.argmax(axis=-1)])
    axes.imshow(shades, extent=(-4, 4, -4, 4), origin="lower")
    axes.contour(x, y, scores.argmax(axis=-1), [0.5, 1.5], colors="#1c2330", linewidths=0.6)
    if loss == "svm":
        axes.contour(x, y, lead, [delta], colors="#1c2330", linewidths=0.6, linestyles="dashed")
    axes.scatter(
        POINTS[:, 0], POINTS[:, 1], 14, COLOURS[LABELS], edgecolors="white", linewidths=0.4
    )
    title = f"{loss}, λ = {reg:g}" + f", Δ = {delta:g}" * (loss == "svm")
    axes.set(title=title, xticks=[], yticks=[])


def main(file: str = "margins.png") -> None:
    figure, grid = plt.subplots(3, 3, figsize=(8.4, 9), layout="constrained")
    for row, (loss, delta) in zip(grid, [("svm", 1), ("svm", 10), ("softmax", 1)], strict=True):
        for axes, reg in zip(row, (0.01, 0.1, 1), strict=True):
            draw(axes, loss, reg, delta)
    figure.savefig(file, dpi=100)
    print(f"Wrote {file}")


if __name__ == "__main__":
    main(*sys.argv[1:])
