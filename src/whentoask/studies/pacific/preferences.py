"""The pairs for DPO: the right action against the wrong one."""

import random
from collections.abc import Sequence
from pathlib import Path

from whentoask.errors import UserError
from whentoask.files import read_records, write_records
from whentoask.models.interface import say
from whentoask.step import Statistics, Workspace
from whentoask.studies.pacific import prompts
from whentoask.studies.pacific.dialogues import Dialogue
from whentoask.training.examples import Preference


def write(workspace: Workspace, dialogues: Path, clear_per_ambiguous: int | None) -> Statistics:
    pairs = preferences(list(read_records(dialogues, Dialogue)), clear_per_ambiguous)
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}


def preferences(
    dialogues: Sequence[Dialogue], clear_per_ambiguous: int | None = None
) -> list[Preference]:
    """An ambiguous query prefers its question to its final answer given at once. A clear query
    prefers its answer to a question drawn from those of these dialogues.

    Four queries in five are clear, so all of them together mostly teach never to ask:
    `clear_per_ambiguous` limits how many each dialogue gives.
    """
    clarifications = (query.clarification for one in dialogues for query in one.queries)
    questions = [clarification.question for clarification in clarifications if clarification]
    if not questions:
        raise UserError("The dialogues for DPO have no ambiguous query. Give it more of them.")
    pairs = []
    for dialogue in dialogues:
        draw = random.Random(dialogue.id)
        ambiguous: list[Preference] = []
        clear: list[Preference] = []
        for history, query in prompts.histories(dialogue):
            answer = prompts.answering(query.gold)
            if query.clarification:
                chosen, rejected = prompts.asking(query.clarification.question), answer
            else:
                chosen, rejected = answer, prompts.asking(draw.choice(questions))
            chat = [*history, say("user", query.question)]
            pair = Preference(group=dialogue.id, chat=chat, chosen=chosen, rejected=rejected)
            (ambiguous if query.clarification else clear).append(pair)
        if clear_per_ambiguous is not None:
            clear = draw.sample(clear, min(len(clear), clear_per_ambiguous * len(ambiguous)))
        pairs += ambiguous + clear
    return pairs
