"""Prompts that end with a cue, from which a base model goes on for one line."""

import re
from collections.abc import Sequence

from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling, say

STOPS = ("\n", "\t", "\r", "Question:", "Q:", "A:", "Answer:")
NEXT_EXAMPLE = ("\nQuestion:", "\nQ:")  # where a chat model starts to write the next prompt itself

VERDICT_TOKENS = 5  # of Self-Ask


def chat(template: str, **fields: str) -> Chat:
    """Fill in the fields. Any other braces stay, since a user may have written the template."""
    return [
        say("user", re.sub(r"\{(\w+)\}", lambda field: fields.get(field[1], field[0]), template))
    ]


def complete(
    model: LanguageModel,
    chats: Sequence[Chat],
    max_new_tokens: int,
    temperature: float = 0,
    seed: int = 0,
    after_cue: bool = False,
) -> list[Completion]:
    """Return a base model's line for each chat, or all of a chat model's reply.

    `after_cue` opens a chat model's reply with the cue, so that it writes a line as a base model
    does. As in the authors' code, an empty line becomes a stop.
    """
    if not chats:
        return []
    if not (after_cue or model.plain):
        return model.generate(chats, Sampling(max_new_tokens, temperature, seed, NEXT_EXAMPLE))
    # A model may begin by repeating the cue, which then must not end its reply.
    cue = chats[0][0]["content"].rpartition("\n")[2]
    stops = tuple(stop for stop in STOPS if stop != cue)
    opened = [[*prompt, say("assistant", cue)] for prompt in chats] if after_cue else chats
    completions = model.generate(opened, Sampling(max_new_tokens, temperature, seed, stops))
    for completion in completions:
        completion.text = completion.text.strip().removeprefix(cue).partition(cue)[0].strip() or "."
    return completions
