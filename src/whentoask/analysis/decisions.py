"""What a policy's decisions to ask show: whether it has collapsed, and where its threshold lies."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

CALIBRATED = "calibrated"  # the variant of a policy that asks where its score is above a threshold
SELDOM = 0.1  # a share of the items
NEVER_ASKS, ALWAYS_ASKS, UNREADABLE = "mostly never asks", "mostly always asks", "is unreadable"


def collapse_of(asked: ArrayLike, should_ask: ArrayLike, readable: ArrayLike) -> str:
    """Say how a policy has collapsed on these items, or nothing if it has not.

    Each kind of item counts apart, since few may need a question. Where all items are of one kind,
    it is no collapse to do what they all need.
    """
    asks, needed = np.asarray(asked, bool), np.asarray(should_ask, bool)
    if np.asarray(readable, bool).mean() < 0.5:
        return UNREADABLE
    rates = [asks[kind].mean() for kind in (needed, ~needed) if kind.any()]
    if needed.any() and max(rates) < SELDOM:
        return NEVER_ASKS
    return ALWAYS_ASKS if not needed.all() and min(rates) > 1 - SELDOM else ""


def threshold_of(items: Iterable[tuple[float | None, bool]]) -> float | None:
    """Return the score above which asking has the best macro F1 on these scores and labels.

    It lies halfway between two scores. Of thresholds that are equally good, it is the middle one.
    It is None if an item has no score, or if the items are not of both kinds.
    """
    pairs = list(items)
    if any(score is None for score, _ in pairs) or len({label for _, label in pairs}) < 2:
        return None
    scores, labels = np.array([one for one, _ in pairs]), np.array([one for _, one in pairs], bool)
    values, place = np.unique(scores, return_inverse=True)
    # For each cut, from below the lowest score to above the highest.
    asked, hits = (
        np.append(np.bincount(place, weights)[::-1].cumsum()[::-1], 0) for weights in (None, labels)
    )
    quality = macro_f1_of(hits, asked, labels)
    best = np.flatnonzero(quality >= quality.max() - 1e-12)
    cuts = np.concatenate([[values[0] - 1], (values[:-1] + values[1:]) / 2, [values[-1] + 1]])
    return float(cuts[best[len(best) // 2]])


def macro_f1_of(hits: NDArray, asked: NDArray, labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """From how many were rightly asked about, and how many were asked about at all."""
    ambiguous, clear = labels.sum(), (~labels).sum()
    asking = hits / np.maximum(asked + ambiguous, 1)
    return asking + (clear - asked + hits) / np.maximum(len(labels) - asked + clear, 1)
