"""Which training images are held out. No group lies on both sides."""

import numpy as np

from wxb.arrays import Integers, Mask

FOLDS = 5
_SCARCE, _PLENTY = 2_500, 25_000
_FEW_GROUPS = 250


def held_out(labels: Integers, groups: Integers, seed: int) -> tuple[str, list[Mask]]:
    """How the images are held out, and a mask for each round."""
    if len(labels) < _SCARCE or len(np.unique(groups)) < _FEW_GROUPS:
        masks = folds(labels, groups, seed)
        return f"{len(masks)}-fold cross-validation", masks
    count = FOLDS if len(labels) < _PLENTY else 2 * FOLDS
    return "a stratified split", _masks(
        labels, groups, _deal(labels, groups, count, False, seed), 1
    )


def folds(labels: Integers, groups: Integers, seed: int) -> list[Mask]:
    """Each image is held out once, unless that would leave its class nothing to train on."""
    return _masks(labels, groups, _deal(labels, groups, FOLDS, True, seed), FOLDS)


def _deal(labels: Integers, groups: Integers, count: int, stagger: bool, seed: int) -> Integers:
    """Deal the groups into folds like cards, by class. A mixed one goes by its rarest class."""
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    _, firsts, group_of = np.unique(groups[rarest_first], return_index=True, return_inverse=True)
    classes = labels[rarest_first[firsts]]
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
    turns = np.arange(len(order))
    if not stagger:  # Each class starts at fold 0, so that the one fold in use has every class.
        turns -= np.searchsorted(classes[order], classes[order])
    fold_of_group, dealt = np.empty(len(order), np.intp), np.empty(len(labels), np.intp)
    fold_of_group[order] = turns % count
    dealt[rarest_first] = fold_of_group[group_of]
    return dealt


def _masks(labels: Integers, groups: Integers, dealt: Integers, count: int) -> list[Mask]:
    masks = [dealt == fold for fold in range(count)]
    for mask in masks:
        for label in np.setdiff1d(labels[mask], labels[~mask]):
            if mask[labels == label].all():  # Its first group stays in training.
                mask[groups == groups[labels == label][0]] = False
    return [mask for mask in masks if mask.any()]
