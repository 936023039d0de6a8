"""Learning patch filters without labels: whitening, then k-means on the sphere.

Coates and Ng, "Learning Feature Representations with K-means" (2012).
"""

import numpy as np

from wxb.arrays import Bytes, Floats
from wxb.features.patches import Patches, patches_of
from wxb.parallel import each, slices
from wxb_trainer.progress import bar

_SIDE, _GRID = 6, 3
FEATURES_A_FILTER = 2 * _GRID**2
_PATCHES = 100_000
_WHITENING_FLOOR = 0.1  # Fainter directions are mostly noise, and are not raised to full strength.
_ROUNDS = 10


def learn_patches(
    sample: Bytes, mean_image: Floats, count: int, rng: np.random.Generator
) -> Patches:
    """An encoding with `count` filters, whose features are not yet centred."""
    shorter = min(sample.shape[1:3])
    side = min(_SIDE, (shorter + 1) // 2)
    share = _PATCHES // len(sample)
    patches = np.concatenate(
        [rng.choice(patches_of(image[None], side)[0], min(share, 1000)) for image in sample]
    )
    mean = patches.mean(axis=0)
    patches -= mean
    power, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = axes / np.sqrt(np.maximum(power, 0) + _WHITENING_FLOOR) @ axes.T
    filters = _centroids(patches @ whitening, count, rng) @ whitening
    filters /= (patches[:: 1 + len(patches) // 5000] @ filters.T).std() + 1e-3
    grid = min(_GRID, shorter - side + 1)
    return Patches(
        mean_image,
        filters.reshape(count, side, side, -1),
        -filters @ mean,
        np.zeros((grid, grid, 2 * count), np.float32),
    )


def _centroids(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Unit vectors, each standing for the points that lie nearest to it or to its opposite."""
    lengths = np.linalg.norm(points, axis=1).astype(np.float64) + 1e-9
    centroids = points[rng.choice(len(points), count, p=lengths / lengths.sum())]
    centroids = _unit(centroids + 0.01 * rng.standard_normal(centroids.shape, np.float32))

    def pull(rows: slice) -> Floats:
        responses = points[rows] @ centroids.T
        nearest = np.arange(len(responses)), np.abs(responses).argmax(axis=1)
        won = np.zeros_like(responses)
        won[nearest] = responses[nearest]
        return won.T @ points[rows]

    with bar("Learning filters", _ROUNDS, "rounds") as progress:
        for _ in range(_ROUNDS):
            centroids = _unit(sum(each(pull, slices(len(points), 2048)), centroids))
            progress.update()
    return centroids


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
