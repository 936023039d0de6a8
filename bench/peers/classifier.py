"""The work that every peer does, written as a careful user would write it."""

import io
import os

import numpy as np
from PIL import Image

with np.load(os.environ["MODEL"]) as file:
    W, B = np.ascontiguousarray(file["weights"][:, :-1]), file["weights"][:, -1].copy()
    MEAN, LABELS = file["mean_image"].ravel(), file["labels"].tolist()


def decode(data):
    image = Image.open(io.BytesIO(data))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.asarray(image if image.size == (32, 32) else image.resize((32, 32)))


def probabilities(pixels):
    scores = (pixels.reshape(-1, MEAN.size) - MEAN) @ W.T + B
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def answers(pixels):
    return [
        {"label": LABELS[row.argmax()], "probabilities": row.tolist()}
        for row in probabilities(pixels)
    ]
