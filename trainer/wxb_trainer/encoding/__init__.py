"""From training images to the solver's matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from wxb.arrays import Floats, Integers
from wxb.features import Features
from wxb.images import Rule
from wxb_trainer.copies.marks import Marks
from wxb_trainer.datasets.checks import check_classes
from wxb_trainer.datasets.parts import Listing
from wxb_trainer.encoding import stream
from wxb_trainer.encoding.recipes import recipe_for
from wxb_trainer.encoding.spill import room_for
from wxb_trainer.optim.matrix import Matrix
from wxb_trainer.options import Options


@dataclass(frozen=True)
class Encoded:
    images: Listing
    """Those that could be read."""
    marks: Marks
    rule: Rule
    features: Features
    matrix: Matrix
    """A row for each image. With `mirror`, each is followed by its mirrored copy's."""
    scale: Floats | float
    """The matrix's rows are x·scale. λ refers to them, and the model folds `scale` into W."""

    @property
    def rows_an_image(self) -> int:
        return self.matrix.count // len(self.marks)

    def uncentred(self, images: Integers, step: int) -> Floats:
        """One in `step` of these images' features, before the mean is taken off."""
        columns = slice(None, None, step)
        rows = self.matrix.rows(images * self.rows_an_image, columns)
        rows /= np.broadcast_to(np.float32(self.scale), self.matrix.width)[columns]
        rows += self.features.mean[columns]
        return rows


@contextmanager
def encode(listing: Listing, kind: str, options: Options) -> Iterator[Encoded]:
    """The matrix may lie in a temporary file, which lasts until the block ends."""
    recipe = recipe_for(listing, kind, options)
    encoding = recipe.encoding.with_mirrored_copies() if options.mirror else recipe.encoding
    given, rule = listing.images, encoding.rule
    title = "Encoding" if encoding.operations else "Reading"
    if encoding.encode is None and isinstance(given, np.ndarray) and given.shape[1:] == rule.shape:
        images, marks = stream.read(listing, encoding, title, lambda *_: None)
        yield Encoded(
            images, marks, rule, *recipe.finish(given.reshape(len(given), -1), len(given))
        )  # No copy.
        return
    with room_for(len(given) * (1 + options.mirror), recipe.width, recipe.dtype) as store:
        images, marks = stream.read(listing, encoding, title, lambda rows, *_: store.append(rows))
        check_classes(images)
        trained = (len(marks) - images.val) * (1 + options.mirror)
        yield Encoded(images, marks, rule, *recipe.finish(store, trained))
