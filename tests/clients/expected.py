"""Random pixels and their right scores, for the model file that is the second argument."""

import sys

import numpy as np

URL, FILE, MODEL = sys.argv[1], np.load(sys.argv[2]), "cifar10-softmax"
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), dtype=np.uint8)
SCORES = np.array(
    [FILE["weights"] @ np.append((p - FILE["mean_image"]).ravel(), 1) for p in PIXELS]
)
LABELS = FILE["labels"][SCORES.argmax(axis=1)].tolist()
