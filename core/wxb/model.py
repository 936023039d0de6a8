"""The model: scores = W·x + b."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wxb.arrays import Bytes, Floats, Shape
from wxb.errors import WxbError
from wxb.features import Features
from wxb.images import ImageLike, Picture, check_several, read_image
from wxb.results import ClassScore, Explanation, ModelInfo, Prediction
from wxb.text import listing

_BLOCK_VALUES = 200_000  # Images are encoded this many features at a time, to stay in the cache.


def softmax(scores: Floats) -> Floats:
    """Probabilities along the last axis. Subtracting the largest score prevents overflow."""
    exponentials: Floats = np.exp(scores - np.maximum.reduce(scores, axis=-1, keepdims=True))
    exponentials /= np.add.reduce(exponentials, axis=-1, keepdims=True)
    return exponentials


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    weights: Floats
    """[W b]: K×(D+1)."""
    features: Features
    """Turns pixels into x."""
    labels: tuple[str, ...]
    meta: dict[str, Any]
    name: str = "unsaved"
    version: str = "unsaved"
    fingerprint: Bytes | None = None
    """Lets the trainer recognise the training images."""

    def scores(self, pixels: Bytes) -> Floats:
        """N×K scores for N×H×W×C pixels."""
        block = max(64, _BLOCK_VALUES // self.weights.shape[1])
        if len(pixels) > block:
            starts = range(0, len(pixels), block)
            return np.concatenate([self.scores(pixels[start : start + block]) for start in starts])
        return self._linear(self.features.encode(pixels))

    def _linear(self, x: Floats) -> Floats:
        return x @ self.W.T + self.b

    def predict(self, image: ImageLike, top_k: int | None = None) -> Prediction:
        """Classify one image: a path, a file's bytes, a PIL image or a uint8 array."""
        return self.predict_batch([image], top_k)[0]

    def predict_batch(
        self, images: Iterable[ImageLike], top_k: int | None = None
    ) -> list[Prediction]:
        check_several(images)
        return self.classify([read_image(image, self.shape) for image in images], top_k)

    def classify(self, pictures: Sequence[Picture], top_k: int | None = None) -> list[Prediction]:
        """Predictions for images that are already decoded."""
        if top_k is not None and top_k < 1:
            raise WxbError(f"top_k is {top_k}, but must be 1 or more.", "invalid_parameter")
        if not pictures:
            return []
        scores = self.scores(np.array([picture.pixels for picture in pictures]))
        orders = (-scores).argsort(kind="stable")[:, :top_k].tolist()
        chances = softmax(scores) if self.has_probabilities else np.full(scores.shape, None)
        labels, predictions = self.labels, []
        for index, order in enumerate(orders):
            score, chance = scores[index].tolist(), chances[index].tolist()
            predictions.append(
                Prediction(
                    model=self.name,
                    version=self.version,
                    label=labels[order[0]],
                    classes=[ClassScore(labels[k], score[k], chance[k]) for k in order],
                    resized_from=pictures[index].resized_from,
                )
            )
        return predictions

    def explain(self, image: ImageLike, label: str | None = None) -> Explanation:
        """What each pixel added to the score of `label`, or of the winning class."""
        x = self.features.encode(read_image(image, self.shape).pixels[None])
        scores = self._linear(x)[0]
        row = int(scores.argmax()) if label is None else self.row_of(label)
        shares = self.W[row] * x[0]
        return Explanation(
            model=self.name,
            version=self.version,
            label=self.labels[row],
            score=float(scores[row]),
            bias=float(self.b[row]),
            contributions=self.features.spread(shares).tolist(),
        )

    def row_of(self, label: str) -> int:
        if label not in self.labels:
            message = f"{self.name} has no class {label!r}. Use one of {listing(self.labels, 20)}."
            raise WxbError(message, "unknown_label")
        return self.labels.index(label)

    def info(self) -> ModelInfo:
        loss, kind = self.meta["loss"], self.features.kind
        return ModelInfo(self.name, self.version, [*self.labels], self.shape, loss, kind, self.meta)

    @cached_property
    def W(self) -> Floats:
        return self.weights[:, :-1]

    @cached_property
    def b(self) -> Floats:
        return self.weights[:, -1].copy()

    @property
    def mean_image(self) -> Floats:
        return self.features.mean_image

    @cached_property
    def shape(self) -> Shape:
        height, width, channels = self.mean_image.shape
        return height, width, channels

    @cached_property
    def has_probabilities(self) -> bool:
        """An SVM's scores rank the classes, but are not probabilities."""
        return bool(self.meta["loss"] == "softmax")

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}: {len(self.labels)} classes, {self.shape}>"
