"""Which pictures look alike, found without comparing each with every other."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Floats, Integers
from wxb.parallel import each, slices
from wxb_trainer.copies.marks import EVEN, Marks

_ALL_PAIRS_UP_TO = 3000
_ORDERINGS, _NEIGHBOURS = 8, 64
_REFERENCES, _RANK = 400, 8
_ROWS_AT_A_TIME = 4096


class Lens(NamedTuple):
    """Takes out what a data set's pictures share, such as a fixed camera's background."""

    centre: Floats
    scale: Floats

    @classmethod
    def fitted_to(cls, marks: Marks) -> Self:
        sample = _normalised(marks[:: 1 + len(marks) // 5000])
        centre = sample.mean(axis=0)
        centre[EVEN:] = 0  # A mirror image must stay one.
        spread = np.sqrt(np.square(sample - centre).mean(axis=0))
        # Whitened only softly: it is the fine detail that a shift changes.
        return cls(centre, 1 / (spread + 1.5 * np.median(spread) + 1e-3))

    def vectors(self, marks: Marks) -> Floats:
        vectors = np.empty(marks["outline"].shape, np.float32)

        def fill(some: slice) -> None:
            vectors[some] = self._vectors(marks[some])

        list(each(fill, slices(len(marks), _ROWS_AT_A_TIME)))
        return vectors

    def _vectors(self, marks: Marks) -> Floats:
        vectors = _normalised(marks)
        vectors -= self.centre
        vectors *= self.scale
        vectors[:, 0] += 1e-3  # Pictures that equal the centre are alike too.
        # Evened out, so that one strong feature, such as a shadow at one side, is not enough.
        evened = np.sqrt(np.abs(unit(vectors)) + np.float32(0.1)) - np.float32(0.1**0.5)
        return unit(np.copysign(evened, vectors))


class Pairs(NamedTuple):
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    distance: Floats
    """1 − cosine, to the other picture or to its mirror image."""


def unit(vectors: Floats) -> Floats:
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None] + 1e-12
    return vectors


def usual_distances(vectors: Floats) -> Floats:
    """How far each picture is from its likest strangers: the nearest fiftieth of the data."""
    drawn = vectors[np.random.default_rng(0).permutation(len(vectors))[:_REFERENCES]]
    distinct = drawn[~np.tril(_distances(drawn, drawn) < 0.08, -1).any(axis=1)]
    rank = min(_RANK, len(distinct) - 1)

    def part(rows: slice) -> Floats:
        return np.partition(_distances(vectors[rows], distinct), rank, axis=1)[:, rank].copy()

    return np.concatenate(list(each(part, slices(len(vectors), 512)))).clip(max=0.8)


def near_pairs(vectors: Floats, reach: Floats) -> Iterator[Pairs]:
    """Pairs that lie within both pictures' reach. In a large set a few are missed.

    There the pictures are sorted by which side of some random planes they lie on (Charikar, 2002),
    several times over, and only neighbours in those orders are compared.
    """

    def within(blocks: Integers) -> Pairs:
        some, limits = vectors[blocks], reach[blocks]
        distances = _distances(some, some)
        size = blocks.shape[1]
        is_near = (distances < limits[:, :, None]) & (distances < limits[:, None, :])
        is_near &= np.tri(size, k=-1, dtype=bool)
        places = np.flatnonzero(is_near)
        row, column = np.divmod(places, size)
        members = blocks.ravel().astype(np.int32)  # Many copies make many pairs.
        return Pairs(members[row // size * size + column], members[row], distances.ravel()[places])

    def ordering(seed: int) -> Pairs:
        planes = np.random.default_rng(seed).standard_normal((EVEN, 32), np.float32)
        sides = (
            vectors[some, :EVEN] @ planes > 0 for some in slices(len(vectors), _ROWS_AT_A_TIME)
        )
        codes = np.concatenate([np.packbits(bits).view(">u4") for bits in sides])
        # The roll moves the blocks' edges, so that they do not part the same pictures each time.
        order = np.roll(np.argsort(codes.astype(np.uint32)), seed * 7)
        blocks = np.resize(order, (-(-len(order) // _NEIGHBOURS), _NEIGHBOURS))
        found = (
            within(blocks[some]) for some in slices(len(blocks), _ROWS_AT_A_TIME // _NEIGHBOURS)
        )
        return Pairs(*map(np.concatenate, zip(*found, strict=True)))

    if len(vectors) <= _ALL_PAIRS_UP_TO:
        return iter([within(np.arange(len(vectors))[None])])
    return each(ordering, range(_ORDERINGS))


def _distances(left: Floats, right: Floats) -> Floats:
    right = np.ascontiguousarray(right.swapaxes(-1, -2))
    odd = left[..., EVEN:] @ right[..., EVEN:, :]
    cosines: Floats = np.abs(odd, out=odd)
    cosines += left[..., :EVEN] @ right[..., :EVEN, :]
    return np.subtract(1, cosines, out=cosines)


def _normalised(marks: Marks) -> Floats:
    """Nearly free of brightness and contrast. Flat pictures are still told apart by them."""
    outlines: Floats = marks["outline"].astype(np.float32)
    outlines[:, 0] *= 0.05
    outlines /= np.sqrt(np.vecdot(outlines, outlines) + 16)[:, None]
    return outlines
