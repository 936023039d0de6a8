"""The model: scores = W·x + b."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from wxb import verdicts
from wxb.answers import Answers, Looks, answer, joined
from wxb.arrays import Bytes, Floats, Shape, times
from wxb.errors import WxbError
from wxb.features import Features, Patches
from wxb.header import Header
from wxb.images import ImageLike, Picture, Rule, check_several, read_image
from wxb.pieces import Sources, in_pieces
from wxb.results import ClassScore, Explanation, ModelInfo, Prediction
from wxb.text import listing

_BLOCK_VALUES = 200_000  # Images are encoded this many features at a time, to stay in the cache.
_DECODED_AT_A_TIME = 256


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    weights: Floats
    """[W b]: K×(D+1)."""
    features: Features
    """Turns pixels into x."""
    labels: tuple[str, ...]
    header: Header
    record: dict[str, Any] = field(default_factory=dict)
    """The rest of the file's `meta`: how training went. No answer depends on it."""
    name: str = "unsaved"
    version: str = "unsaved"
    subspace: verdicts.Subspace | None = None
    """Only a model with verdicts has one."""
    fingerprint: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The file's arrays by which the trainer recognises the training images."""

    def answers_for(self, x: Floats, smoothness: Floats | None = None) -> Answers:
        """For N×D features. Verdicts also need the `smoothness` of the pixels."""
        scores = times(x, self.W) + self.b
        if self.subspace is None or smoothness is None:
            return answer(scores, self.header)
        likeness = self.subspace.likeness(x[:, :: self.subspace.step] + self._mean_looked_at)
        return answer(scores, self.header, Looks(likeness, smoothness))

    def answers(self, pixels: Bytes) -> Answers:
        """For N×H×W×C pixels."""
        block = max(64, _BLOCK_VALUES // self.weights.shape[1])
        if len(pixels) > block:
            starts = range(0, len(pixels), block)
            return joined([self.answers(pixels[start : start + block]) for start in starts])
        smoothness = None if self.subspace is None else verdicts.smoothness(pixels)
        return self.answers_for(self.features.encode(pixels), smoothness)

    def scores(self, pixels: Bytes) -> Floats:
        """N×K scores for N×H×W×C pixels."""
        return self.answers(pixels).scores

    def predict(self, image: ImageLike, top_k: int | None = None) -> Prediction:
        """Classify one image: a path, a file's bytes, a PIL image or a uint8 array."""
        return self.classify([read_image(image, self.rule)], top_k)[0]

    def predict_batch(
        self, images: Iterable[ImageLike], top_k: int | None = None
    ) -> list[Prediction]:
        """Encoding, and the decoding of a list of photos, are spread over the CPUs."""
        check_several(images)

        def read(image: ImageLike | Picture) -> Picture:
            return image if isinstance(image, Picture) else read_image(image, self.rule)

        def classified(some: Sources) -> list[Prediction]:
            return self.classify([*map(read, some)], top_k)

        # An iterator may close, remove or overwrite each file as it goes on to the next.
        can_wait = (str, os.PathLike, bytes) if isinstance(images, Sequence) else ()
        sources = (each if isinstance(each, can_wait) else read(each) for each in images)
        # In the caller's process, BLAS has threads of its own for the patches' products.
        operations = 0 if isinstance(self.features, Patches) else self.features.operations
        predictions = []
        while some := list(islice(sources, _DECODED_AT_A_TIME)):
            for piece in in_pieces(classified, some, operations):
                predictions += piece
        return predictions

    def classify(self, pictures: Sequence[Picture], top_k: int | None = None) -> list[Prediction]:
        """Predictions for images that are already decoded."""
        if top_k is not None and top_k < 1:
            raise WxbError(f"top_k is {top_k}, but must be 1 or more.", "invalid_parameter")
        if not pictures:
            return []
        answers = self.answers(np.array([picture.pixels for picture in pictures]))
        predictions = self.predictions(answers, top_k)
        for prediction, picture in zip(predictions, pictures, strict=True):
            prediction.resized_from = picture.resized_from
        return predictions

    def predictions(self, answers: Answers, top_k: int | None = None) -> list[Prediction]:
        labels, count = self.labels, len(answers.scores)
        shares, places = answers.probabilities, answers.verdicts
        rows = zip(
            answers.ranking(top_k).tolist(),
            answers.scores.tolist(),
            [[None] * len(labels)] * count if shares is None else shares.tolist(),
            [None] * count if places is None else places.tolist(),
            strict=True,
        )
        return [
            Prediction(
                model=self.name,
                version=self.version,
                label=labels[order[0]],
                verdict=None if place is None else verdicts.VERDICTS[place],
                classes=[ClassScore(labels[k], score[k], share[k]) for k in order],
            )
            for order, score, share, place in rows
        ]

    def explain(self, image: ImageLike, label: str | None = None) -> Explanation:
        """What each pixel added to the score of `label`, or of the winning class."""
        x, spread = self.features.trace(read_image(image, self.rule).pixels)
        answers = self.answers_for(x[None])
        row = int(answers.winners[0]) if label is None else self.row_of(label)
        return Explanation(
            model=self.name,
            version=self.version,
            label=self.labels[row],
            score=float(answers.scores[0, row]),
            bias=float(self.b[row]),
            contributions=spread(self.W[row]).tolist(),
        )

    def row_of(self, label: str) -> int:
        if label not in self.labels:
            message = f"{self.name} has no class {label!r}. Use one of {listing(self.labels, 20)}."
            raise WxbError(message, "unknown_label")
        return self.labels.index(label)

    def info(self) -> ModelInfo:
        loss, kind = self.header.loss, self.header.features
        return ModelInfo(self.name, self.version, [*self.labels], self.shape, loss, kind, self.meta)

    @cached_property
    def W(self) -> Floats:
        return self.weights[:, :-1]

    @cached_property
    def b(self) -> Floats:
        return self.weights[:, -1].copy()

    @cached_property
    def _mean_looked_at(self) -> Floats:
        return self.features.mean[:: self.subspace.step if self.subspace else 1].copy()

    @property
    def meta(self) -> dict[str, Any]:
        """The header and the record, as the file holds them."""
        return {**msgspec.to_builtins(self.header), **self.record}

    @cached_property
    def rule(self) -> Rule:
        return self.header.preprocessing

    @property
    def shape(self) -> Shape:
        return self.rule.shape

    @property
    def has_probabilities(self) -> bool:
        return self.header.loss == "softmax"

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}: {len(self.labels)} classes, {self.shape}>"
