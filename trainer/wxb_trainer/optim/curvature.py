"""A cheap stand-in for the inverse Hessian, which cuts L-BFGS from hundreds of steps to tens.

Neighbouring pixels move together, so a few directions hold nearly all the curvature. We find them
once, from a sample, and model the Hessian in three tiers:

- the bias and the strongest directions: in full, every class against every class;
- the other principal directions: diagonally, in the eigenvectors of the classes' mean curvature;
- all that is left: one number for each of those eigenvectors.

With hundreds of classes, those eigenvectors cost as much as a step and save none, and a sample has
too few images of each class. Softmax then models each class by itself, from all the images.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from wxb.arrays import Floats, Integers
from wxb.parallel import each, matmul, slices
from wxb_trainer.optim.matrix import Matrix

Preconditioner = Callable[[Floats], Floats]

_CURVED_ROWS = 3000
_DAMPING = 0.01
_TAIL = 4
_PIECE_VALUES, _MOST_VALUES = 2_000_000, 16_000_000


@dataclass(frozen=True)
class Sketch:
    """A sample of the rows, seen along the data's principal directions."""

    rows: Integers
    directions: Floats
    """r×D, orthonormal, the strongest first."""
    coordinates: Floats
    """n×(1+r): a 1 for the bias, then each sampled row along the directions."""
    leftover: Floats
    """Each sampled row's mean square along the other D−r directions."""
    mean_square: float
    """The mean of a row's squared length."""
    full_unknowns: int
    """How many weights the Hessian is inverted in full for. It must not outlast a few steps."""


def sketch(matrix: Matrix, rng: np.random.Generator, every_row: bool = False) -> Sketch:
    """Randomised PCA (Halko, Martinsson and Tropp, 2011), started from rows of the data."""
    size = matrix.count * matrix.width
    rank = min(matrix.width, 256 if size < 400_000_000 else 640)
    sample = min(16_000, max(4_000, 12_000_000 // matrix.width))
    rows = rng.permutation(matrix.count)[: None if every_row else sample]
    rank = min(rank, max(16, _MOST_VALUES // matrix.width))
    step, seeds = max(16, _PIECE_VALUES // matrix.width), matrix.rows(rows[:rank])

    def pull(some: slice) -> Floats:
        piece = matrix.rows(rows[some])
        return np.asarray((piece @ seeds.T).T @ piece)

    pulls = each(pull, slices(min(len(rows), 10 * rank), step))
    span = sum(pulls, np.zeros(seeds.shape))
    power, axes = np.linalg.eigh(span @ span.T)
    real = power > power[-1] * 1e-13  # Few images or constant pixels leave fewer directions.
    basis = ((axes[:, real] / np.sqrt(power[real])).T @ span).astype(np.float32)

    def project(some: slice) -> tuple[Floats, Floats]:
        piece = matrix.rows(rows[some])
        return piece @ basis.T, np.vecdot(piece, piece)

    along, squares = map(np.concatenate, zip(*each(project, slices(len(rows), step)), strict=True))
    rotation = np.linalg.eigh(along.T @ along)[1][:, ::-1].copy()
    leftover = np.maximum(squares - np.vecdot(along, along), 0)
    return Sketch(
        rows=rows,
        directions=rotation.T @ basis,
        coordinates=np.insert(along @ rotation, 0, 1, axis=1),
        leftover=leftover / max(1, matrix.width - len(basis)),
        mean_square=float(squares.mean()),
        full_unknowns=int(np.clip(1.5 * size ** (1 / 3), 120, 500)),
    )


def preconditioner(
    sketch: Sketch, u: Floats, v: Floats, reg: float, rng: np.random.Generator
) -> Preconditioner:
    """The approximate inverse Hessian, given the sketched rows' weighted curvature (u, v)."""
    degree = u * v.sum(axis=1, keepdims=True) + v * u.sum(axis=1, keepdims=True)
    kept, boost = _sample_by_size((degree - 2 * u * v).sum(axis=1), rng)
    u, v, degree, z = u[kept], v[kept] * boost, degree[kept] * boost, sketch.coordinates[kept]
    ridge = _ridge(sketch, reg)

    ties = u.T @ v
    modes = np.linalg.eigh(np.diag(degree.sum(axis=0)) - ties - ties.T)[1]
    by_mode = np.maximum(degree @ modes**2 - 2 * (u @ modes) * (v @ modes), 0).T
    diagonal = by_mode @ z**2 + ridge
    tail_inverse = modes / (_TAIL * by_mode @ sketch.leftover[kept] + 2 * reg) @ modes.T
    head = min(z.shape[1], max(1, sketch.full_unknowns // len(modes)))
    inverse = np.linalg.inv(_full_hessian(z[:, :head], u, v, degree, ridge[:head]))

    def principal_inverse(along: Floats) -> Floats:
        step: Floats = modes @ (modes.T @ along / diagonal)
        step[:, :head] = (inverse @ along[:, :head].ravel()).reshape(len(modes), head)
        return step

    return _joined(sketch.directions, principal_inverse, partial(matmul, tail_inverse))


def class_by_class(sketch: Sketch, slopes: Floats, reg: float) -> Preconditioner:
    """One for softmax that leaves out the ties between classes, given all rows' weighted slopes.

    Class k's Hessian is Σ c·z·zᵀ over the rows z. For c we take half the slope's size, p or 1 − p.
    Unlike the true p·(1 − p), that does not vanish for an image that is badly wrong, whose pull
    would otherwise swamp the step. The rows that count for a class look alike, so the sum is
    close to m·mᵀ, where m is their scaled mean, plus a diagonal for their spread around it.
    """
    width = sketch.coordinates.shape[1]

    def part(some: slice) -> Floats:
        z, sizes = sketch.coordinates[some], slopes[sketch.rows[some]]
        terms = np.column_stack([z, z**2, sketch.leftover[some]]) / 2
        return np.asarray(np.abs(sizes, out=sizes).T @ terms)

    totals = reduce(np.add, each(part, slices(len(sketch.rows), 1024)))
    sums, squares, leftover = np.split(totals, [width, 2 * width], axis=1)
    mean = sums / np.sqrt(sums[:, :1] + 1e-30)  # z starts with a 1, so the first sum is Σ c.
    spread = squares - (1 - _DAMPING) * mean**2 + _ridge(sketch, reg)
    scaled, tail = mean / spread, _TAIL * leftover + 2 * reg
    divisor = 1 + np.vecdot(mean, scaled)

    def principal_inverse(along: Floats) -> Floats:
        """The Sherman–Morrison formula, for each class."""
        return np.asarray(along / spread - scaled * (np.vecdot(scaled, along) / divisor)[:, None])

    return _joined(sketch.directions, principal_inverse, lambda rest: rest / tail)


def _ridge(sketch: Sketch, reg: float) -> Floats:
    """The penalty's curvature, for the bias and then along each direction."""
    ridge = np.full(sketch.coordinates.shape[1], 2 * reg, np.float32)
    ridge[0] = min(2 * reg, 1e-4)  # b has no penalty, but its curvature may vanish.
    return ridge


def _joined(basis: Floats, principal: Preconditioner, tail: Preconditioner) -> Preconditioner:
    """One inverse for the bias and the principal directions, and another for all that is left."""

    def apply(gradient: Floats) -> Floats:
        along = np.hstack([gradient[:, -1:], matmul(gradient[:, :-1], basis.T)])
        step, rest = principal(along), tail(gradient[:, :-1] - matmul(along[:, 1:], basis))
        # Projecting again removes the rounding errors that a small λ has just magnified.
        weights = rest + matmul(step[:, 1:] - matmul(rest, basis.T), basis)
        result: Floats = np.hstack([weights, step[:, :1]])
        # Adding the same row to every class changes no loss, so the optimum's rows sum to zero.
        result -= result.mean(axis=0)
        return result

    return apply


def _sample_by_size(sizes: Floats, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Rows drawn in proportion to their curvature, and the factors that keep sums unbiased."""
    chance = np.minimum(1, sizes / max(sizes.sum(), 1e-30) * _CURVED_ROWS)
    kept = np.flatnonzero(rng.random(len(sizes)) < chance)
    return kept, 1 / chance[kept, None]


def _full_hessian(z: Floats, u: Floats, v: Floats, degree: Floats, ridge: Floats) -> Floats:
    """Σ over the rows of (diag(degree) − u·vᵀ − v·uᵀ) ⊗ z·zᵀ, plus the ridge."""
    classes, head = u.shape[1], z.shape[1]

    def times_z(factor: Floats) -> Floats:
        return (factor[:, :, None] * z[:, None, :]).reshape(len(z), classes * head)

    ties = matmul(times_z(u).T, times_z(v))
    hessian: Floats = -ties - ties.T
    blocks = (times_z(degree).T @ z).reshape(classes, head, head)
    own = np.arange(classes)
    hessian.reshape(classes, head, classes, head)[own, :, own, :] += blocks + np.diag(ridge)
    # A sample leaves some directions looking flatter than they are; so does float32's rounding.
    floor = _DAMPING * hessian.diagonal() + 1e-5 * blocks.diagonal(axis1=1, axis2=2).ravel()
    hessian += np.diag(floor)
    return hessian
