"""The trivial policies, which decide whether to ask without a model. Every table shows them."""

import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from whentoask.planning.audit import Auditable


def ask_rate(environment: Auditable, training: Path | None) -> float:
    """The share of a training split that needs a question, or one half if there is no such split.

    `random_ask` asks at this rate, so it never learns anything from the test labels.
    """
    return fmean(item.should_ask for item in environment.labelled(training)) if training else 0.5


def decisions(item: str, should_ask: bool, rate: float, seed: int = 0) -> dict[str, bool]:
    """Return whether each trivial policy asks about an item."""
    coin = random.Random(f"{item} {seed}").random() < rate
    return {"never_ask": False, "always_ask": True, "random_ask": coin, "oracle": should_ask}


def decisions_at_own_rate(asked: Sequence[bool], seed: int) -> list[dict[str, bool]]:
    """The same where no label says when to ask. `random_ask` shuffles the model's own decisions."""
    dealt = list(asked)
    random.Random(seed).shuffle(dealt)
    return [{"never_ask": False, "always_ask": True, "random_ask": coin} for coin in dealt]
