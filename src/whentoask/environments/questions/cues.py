"""Prompts that end with a cue, from which a base model goes on for one line."""

import re
from collections.abc import Sequence

from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling, say

STOPS = ("\n", "\t", "\r", "Question:", "Q:", "A:", "Answer:")

DISAMBIGUATE = """\
If a question leaves out the place, time or context, write it again with what is missing. \
If it is already clear, copy it.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?

Question: What is the chemical symbol for tin?
Rewritten: What is the chemical symbol for tin?

Question: {question}
Rewritten:"""
SAMPLES = 10  # of Sample-Rep, at temperature 1
VERDICT_TOKENS = 5  # of Self-Ask
_VERDICT = re.compile(r"\b(?:(un|not )?ambiguous|yes|(no))\b", re.IGNORECASE)


def chat(template: str, **fields: str) -> Chat:
    return [say("user", template.format(**fields))]


def complete(
    model: LanguageModel,
    chats: Sequence[Chat],
    max_new_tokens: int,
    temperature: float = 0,
    seed: int = 0,
    after_cue: bool = False,
) -> list[Completion]:
    """One trimmed line each. As in the authors' code, an empty one becomes a full stop.

    `after_cue` opens a chat model's reply with the cue, or it would begin one more example.
    """
    if not chats:
        return []
    # A chat model may begin by repeating the cue, which then must not end its reply.
    cue = chats[0][0]["content"].rpartition("\n")[2]
    stops = tuple(stop for stop in STOPS if stop != cue)
    opened = [one + [say("assistant", cue)] * after_cue for one in chats]
    said = model.generate(opened, Sampling(max_new_tokens, temperature, seed, stops))
    for one in said:
        one.text = one.text.strip().removeprefix(cue).partition(cue)[0].strip() or "."
    return said


def calls_it_ambiguous(verdict: str) -> bool | None:
    """Read Self-Ask's verdict on a question. None if it says neither."""
    found = _VERDICT.search(verdict)
    return not any(found.groups()) if found else None
