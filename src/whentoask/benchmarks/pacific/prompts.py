"""How a dialogue is put to a model, and how the model's replies are written."""

from collections.abc import Iterable

from whentoask.benchmarks.pacific.dialogues import Dialogue, Gold
from whentoask.core.replies import BETWEEN_ITEMS
from whentoask.environments.questions.queries import ANSWER, ASK, Posed
from whentoask.models.interface import say

_FORM = (
    f'"{ANSWER}" and only the answer, with "|" between several items, then any unit: [thousand], '
    "[million], [billion] or [percent]."
)
INSTRUCTION = (
    "Answer questions about the report below. If a question could mean several things, write "
    f'"{ASK}" and one question. Otherwise write {_FORM}'
)
MUST_ANSWER = f"Answer questions about the report below. Write {_FORM}"
USUAL = {
    "may_ask": INSTRUCTION,
    "must_answer": MUST_ANSWER,
    "user": "You asked an assistant about a financial report, and it has asked you something back. "
    "Reply in a few words. Say only what its question calls for, and do not answer your own "
    "question.",
    "judge": "Grade an answer to a question about a financial report against the reference. "
    "Wording and number formatting may differ, but every figure, sign and unit must agree. Is the "
    "answer right? Reply with yes or no.",
}


def report(dialogue: Dialogue) -> str:
    # The table comes last, nearest to the questions, most of which are about it.
    rows = ["|".join(row) for row in dialogue.table]
    return "\n".join([*dialogue.paragraphs, "", *rows])


def posed(dialogues: Iterable[Dialogue], instruction: str = INSTRUCTION) -> list[Posed]:
    """Return each query with its history, which is always the data set's own turns."""
    found = []
    for dialogue in dialogues:
        history = [say("system", f"{instruction}\n\n{report(dialogue)}")]
        for query in dialogue.queries:
            found.append(Posed(dialogue.id, history, query, answering(query.gold)))
            history = history + found[-1].exchange
    return found


def answering(gold: Gold) -> str:
    spans = gold.answer if isinstance(gold.answer, list) else [str(gold.answer)]
    unit = f" [{gold.scale}]" if gold.scale else ""
    return f"{ANSWER} {BETWEEN_ITEMS.join(span.strip() for span in spans)}{unit}"
