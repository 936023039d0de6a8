"""Groups: a picture with its copies, or whatever the user says belongs together."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wxb.arrays import Floats, Integers
from wxb_trainer.copies.likeness import near_pairs, usual_distances
from wxb_trainer.datasets.names import Names

# As shares of the usual distance between strangers:
_SAME = 0.015  # about as much as two savings of one picture differ;
_ALIKE = 0.45  # about as much as two frames of a burst.
_STEP, _STEPS = 1.2, 18
_GAP = 2  # In steps.


class Groups(NamedTuple):
    """For each image, the lowest index among those that it belongs with."""

    same: Integers
    """One picture: perhaps saved again, resized or mirrored."""
    related: Integers
    """Those too that are shifted, turned a little, or named as one group."""


def find_groups(
    vectors: Floats, labels: Integers, names: Names, alike: float = _ALIKE, rounding: float = 0.0
) -> Groups:
    """Alike pictures of one class make a group if they are much nearer than any other is to them.

    Without that gap, a crowd of similar things, such as trousers, would chain into one group.
    `rounding` is the step to which the vectors were rounded, in standard deviations.
    """
    count, usual = len(vectors), usual_distances(vectors)
    least = _SAME * np.maximum(usual, 0.01)
    least += 0.3 * rounding * np.sqrt(least)  # Rounding adds to small distances.
    # The more pictures there are, the nearer two strangers come by chance.
    reach = np.maximum(usual * np.float32(alike * min(1, 1000 / count) ** 0.3), least)
    same, looser = np.arange(count), []
    for left, right, distance in near_pairs(vectors, reach * np.float32(_STEP**_GAP)):
        close = distance < np.minimum(least[left], least[right])
        same = joined(same, left[close], right[close])
        kept = ~close & (labels[left] == labels[right])
        left, right, distance = left[kept], right[kept], distance[kept]
        steps = np.ceil(np.log(distance / np.minimum(reach[left], reach[right])) / math.log(_STEP))
        looser.append((left, right, np.clip(steps, -_STEPS, _GAP).astype(np.int8)))
    left, right, steps = map(np.concatenate, zip(*looser, strict=True))

    # Join ever farther pairs. A group that then stays as it is for _GAP steps stands apart.
    related, history = same, [same]
    for step in range(-_STEPS, _GAP + 1):
        pairs = np.flatnonzero(steps == step)
        history = [*history[-_GAP:], joined(history[-1], left[pairs], right[pairs])]
        earlier, now = history[0], history[-1]
        has_grown = np.zeros(count, bool)
        has_grown[now[now != earlier]] = True
        related = np.where(has_grown[now], related, now)

    _, firsts, name_of = np.unique(names.keys, return_index=True, return_inverse=True)
    return Groups(same, joined(related, names.images, names.images[firsts][name_of]))


def joined(groups: Integers, left: NDArray[np.integer], right: NDArray[np.integer]) -> Integers:
    """`groups`, once each image in `left` has joined its partner in `right`."""
    while (apart := groups[left] != groups[right]).any():
        left, right = left[apart], right[apart]
        low, high = np.sort([groups[left], groups[right]], axis=0)
        groups = groups.copy()
        groups[high] = low
        while not np.array_equal(further := groups[groups], groups):
            groups = further
    return groups


def conflicts(same: Integers, labels: Integers) -> list[list[int]]:
    """The images of each picture that stands under more than one label."""
    members: dict[int, list[int]] = {}
    for index in np.flatnonzero(np.isin(same, same[labels != labels[same]])).tolist():
        members.setdefault(same[index], []).append(index)
    return list(members.values())


def effective_count(groups: Integers, weights: Floats | None = None) -> float:
    """How many independent images these are worth, if a group is right or wrong as one (Kish)."""
    sizes = np.bincount(groups, weights).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))
