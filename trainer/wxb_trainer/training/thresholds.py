"""From held-out scores to honest probabilities, and to the thresholds of the verdicts."""

import numpy as np

from wxb.answers import Looks, softmax
from wxb.arrays import Floats, Integers, Mask
from wxb.parallel import matmul, slices
from wxb.verdicts import Decision, Subspace
from wxb_trainer.copies.groups import effective_count
from wxb_trainer.encoding import Encoded

_UNFAMILIAR_SHARE = 0.02
_NOISE = 0.35  # Smoothness. Noise stays below it even once it has been scaled down.
_SAMPLE_VALUES, _MOST_PIXELS, _MOST_FEATURES = 6_000_000, 800, 2048
# One threshold at 90% would need 1.28. We try every one and keep the best, which spends the rest.
_Z = 1.45


def temperature(scores: Floats, labels: Integers, weights: Floats) -> float:
    """The T for which softmax(scores / T) has the least log loss (Guo et al., 2017).

    The labels are softened as if one more image had been wrong (Platt, 1999). Otherwise a run with
    no mistakes would claim certainty.
    """
    some = slice(None, None, 1 + scores.size // 1_000_000)
    scores, labels, weights = scores[some], labels[some], weights[some]
    own, doubt = scores[np.arange(len(labels)), labels], 1 / (len(labels) + 2)
    others = (scores.sum(axis=1) - own) / (scores.shape[1] - 1)
    target = (1 - doubt) * own + doubt * others
    low, high = -5.0, 5.0  # The logarithm of 1/T. The loss is convex in 1/T, so bisect its slope.
    for _ in range(16):
        middle = (low + high) / 2
        slope = weights @ (np.vecdot(softmax(scores * np.exp(np.float32(middle))), scores) - target)
        low, high = (low, middle) if slope > 0 else (middle, high)
    return float(np.exp(-middle))


def subspace(encoded: Encoded, kind: str, images: Mask) -> Subspace:
    """The directions in which these images' uncentred features mostly lie, by power iteration."""
    rng = np.random.default_rng(0)
    step = _step(encoded.matrix.width, kind)
    most = _SAMPLE_VALUES * step // max(encoded.matrix.width, 1500 * step)
    rows = encoded.uncentred(np.sort(rng.permutation(np.flatnonzero(images))[:most]), step)
    spread = rows.std(axis=0)
    scale = (spread + 0.1 * spread.mean() + 1e-3) ** -0.5  # Halfway to standardised did best.
    rows *= scale
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-12
    # More directions tell a pixel model nothing, and would slow its answers.
    rank = 8 if kind == "pixels" else min(max(16, 3 * len(encoded.images.trained_classes)), 128)
    # Far fewer directions than images, so that it can learn none of them by heart.
    rank = max(1, min(rank, len(rows) // 4, rows.shape[1] // 2))
    along = rng.standard_normal((len(rows), rank + 8), np.float32)
    for _ in range(3):
        span = np.linalg.qr((along.T @ rows).T)[0]
        along = matmul(rows, span)
    strongest = np.linalg.svd(along, full_matrices=False)[2][:rank]
    return Subspace(step, scale, np.asarray(strongest @ span.T, np.float32))


def held_out_likeness(encoded: Encoded, folds: list[Mask], subspaces: list[Subspace]) -> Floats:
    """Each held-out image's likeness to the subspace that was found without its fold."""
    likeness = np.zeros(len(encoded.marks), np.float32)
    for fold, without in zip(folds, subspaces, strict=True):
        held = np.flatnonzero(fold)
        for some in slices(len(held), 256):
            likeness[held[some]] = without.likeness(encoded.uncentred(held[some], without.step))
    return likeness


def decide(
    confidence: Floats, right: Mask, looks: Looks, groups: Integers, max_error: float
) -> Decision:
    """All arguments are of held-out images."""
    least_likeness = _lowest_share(looks.likeness)
    # Where the user's own pictures are blanks or noise, those are no strangers.
    least_smoothness = min(_NOISE, float(np.quantile(looks.smoothness, _UNFAMILIAR_SHARE)) - 0.1)
    familiar = (looks.likeness >= least_likeness) & (looks.smoothness >= least_smoothness)
    worth = effective_count(groups) / len(groups)
    return Decision(
        max_error=max_error,
        least_confidence=least_confidence(confidence[familiar], right[familiar], worth, max_error),
        least_likeness=least_likeness,
        least_smoothness=least_smoothness,
    )


def least_confidence(
    confidence: Floats, right: Mask, worth: float, max_error: float
) -> float | None:
    """The lowest threshold above which the error is provably small. An image counts as `worth`."""
    order = np.argsort(-confidence, kind="stable")
    ranked, wrong = confidence[order], np.cumsum(~right[order]) * worth
    count = np.arange(1, len(order) + 1) * worth
    can_cut = np.append(ranked[:-1] > ranked[1:], True)[: len(order)]
    proven = np.flatnonzero(can_cut & (images_needed(wrong, max_error) <= count))
    return float(ranked[proven[-1]]) if len(proven) else None


def images_needed(wrong: Floats | float, max_error: float) -> Floats:
    """How many answers it takes, with this many wrong, to show an error below `max_error`.

    It is from the upper bound on a Poisson mean (Wilson and Hilferty, 1931), which is cautious.
    """
    more = np.asarray(wrong) + 1
    return np.asarray(more * (1 - 1 / (9 * more) + _Z / (3 * np.sqrt(more))) ** 3 / max_error)


def _step(width: int, kind: str) -> int:
    """Neighbouring pixels are much alike, so some tell strangers as well as all, in less time."""
    step = -(-width // (_MOST_PIXELS if kind == "pixels" else _MOST_FEATURES))
    return step + (step % 3 == 0)  # Every colour gets its turn.


def _lowest_share(values: Floats) -> float:
    """What about 2% of new values will fall below. Too few to count it off are taken as normal."""
    ranked, place = np.sort(values), int(_UNFAMILIAR_SHARE * (len(values) + 1))
    least = ranked[place - 1] if place else min(ranked[0], values.mean() - 2.5 * values.std())
    return float(least) - 1e-4
