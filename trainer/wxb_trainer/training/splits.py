"""Which training images are held out while λ is chosen."""

import numpy as np

from wxb.arrays import Integers, Mask
from wxb_trainer.fingerprints import Hashes

FOLDS = 5
_SCARCE, _PLENTY = 2_500, 25_000


def held_out(labels: Integers, hashes: Hashes, own: Mask, seed: int) -> tuple[str, list[Mask]]:
    """How the images are held out, and a mask for each round. `own` marks the user's val part.

    Copies of one picture stay on one side, and every class keeps a picture to train on.
    """
    usable = own & ~np.isin(hashes, hashes[~own]) & np.isin(labels, labels[~own])
    if usable.any():
        return "the val part", [usable]
    scarce = len(labels) < _SCARCE
    count = FOLDS if len(labels) < _PLENTY else 2 * FOLDS
    folds = _deal(labels, hashes, count, stagger=scarce, rng=np.random.default_rng(seed))
    masks = [folds == fold for fold in range(count if scarce else 1)]
    masks = [mask for mask in masks if mask.any()]
    return f"{len(masks)}-fold cross-validation" if scarce else "a stratified split", masks


def _deal(
    labels: Integers, hashes: Hashes, count: int, stagger: bool, rng: np.random.Generator
) -> Integers:
    """Deal each class's distinct pictures into folds like cards. A class's only picture gets −1."""
    _, firsts, picture_of = np.unique(hashes, return_index=True, return_inverse=True)
    shuffled = rng.permutation(len(firsts))
    order = shuffled[np.argsort(labels[firsts][shuffled], kind="stable")]
    classes = labels[firsts][order]
    # Unstaggered, each class starts at fold 0, so that the one fold in use has every class.
    turns = np.arange(len(order)) - (0 if stagger else np.searchsorted(classes, classes))
    folds = np.empty(len(order), np.intp)
    folds[order] = np.where(np.bincount(classes)[classes] > 1, turns % count, -1)
    return folds[picture_of]
