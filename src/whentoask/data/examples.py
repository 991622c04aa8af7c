"""Training examples for SFT and DPO. Those of one `group` share a prefix and a step."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.models.interface import Chat

UNTRAINED = "untrained"  # a file in the place of examples, and then in the place of weights


class Demonstration(BaseModel):
    group: str
    chat: Chat
    reply: str
    first_token_weight: float = 1.0  # for replies whose first token is a decision


class Preference(BaseModel):
    group: str
    chat: Chat
    chosen: str
    rejected: str


def decision_weights(asks: Iterable[bool], ask_weight: float | None) -> dict[bool, float]:
    """Return the weight of a decision to ask and of one not to, among these decisions.

    Without an `ask_weight`, the two kinds weigh the same in all, and the mean weight is 1.
    """
    if ask_weight is not None:
        return {True: ask_weight, False: 1}
    counts = Counter(asks)
    return {kind: counts.total() / len(counts) / count for kind, count in counts.items()}


def leave_untrained(workspace: Workspace) -> Statistics:
    """End a training job whose method found no examples. The report says it was left out."""
    write_text(workspace.out / UNTRAINED, "")
    write_text(workspace.out / "curve.json", "[]")
    return {"steps": 0}
