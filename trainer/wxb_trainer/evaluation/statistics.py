"""How much a figure could owe to chance. Copies are not independent, so both count groups."""

import math

import numpy as np

from wxb.arrays import Integers
from wxb_trainer.copies.groups import effective_count

_Z = 1.96
# The folds' models share most of their images, so their mistakes are not independent, and the
# final model is none of them (Bates, Hastie and Tibshirani, 2023). docs/method.md has the evidence.
_CROSS_VALIDATED_WORTH = 0.6
_EXACT_UP_TO = 2000


def interval(
    accuracy: float, groups: Integers, cross_validated: bool = False
) -> tuple[float, float]:
    """Wilson's 95% interval."""
    count = effective_count(groups) * (_CROSS_VALIDATED_WORTH if cross_validated else 1)
    centre = (accuracy * count + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(accuracy * (1 - accuracy) * count + _Z**2 / 4) / (count + _Z**2)
    return max(0.0, min(accuracy, centre - reach)), min(1.0, max(accuracy, centre + reach))


def chance_of(gains: Integers, groups: Integers) -> float:
    """The two-sided p-value of images' gains (1, 0 or −1), were each group's sign a coin's toss.

    With one image to a group, this is McNemar's exact test.
    """
    by_group = np.bincount(groups, gains).round().astype(int)
    sizes, total = np.abs(by_group[by_group != 0]), abs(int(by_group.sum()))
    if sizes.sum() > _EXACT_UP_TO and len(sizes) > 50:
        return math.erfc(total / math.sqrt(2 * float(sizes @ sizes)))
    chances = np.ones(1)  # Of each possible sum of the groups that fall heads.
    for size in sizes.tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    return min(1.0, float(chances[abs(2 * np.arange(len(chances)) - sizes.sum()) >= total].sum()))
