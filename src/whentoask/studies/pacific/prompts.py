"""How a dialogue is put to a model, and how the model's replies are written."""

from collections.abc import Iterator

from whentoask.models.interface import Chat, say
from whentoask.studies.pacific.dialogues import Dialogue, Gold, Query

ASK, ANSWER = "Clarify:", "Answer:"
BETWEEN_SPANS = " | "

INSTRUCTION = (
    "Answer questions about the report below. If a question could mean several things, write "
    f'"{ASK}" and one question. Otherwise write "{ANSWER}" and only the answer, with "|" between '
    "several items, then any unit: [thousand], [million], [billion] or [percent]."
)


def report(dialogue: Dialogue) -> str:
    # The table comes last, nearest to the questions, most of which are about it.
    rows = ["|".join(row) for row in dialogue.table]
    return "\n".join([*dialogue.paragraphs, "", *rows])


def histories(dialogue: Dialogue) -> Iterator[tuple[Chat, Query]]:
    """Each query with what came before it, which is always the data set's own turns."""
    history = [say("system", f"{INSTRUCTION}\n\n{report(dialogue)}")]
    for query in dialogue.queries:
        yield history, query
        history = [*history, *exchange(query)]


def exchange(query: Query) -> Chat:
    """The data set's turns for one query."""
    detour = []
    if query.clarification:
        asked = say("assistant", asking(query.clarification.question))
        detour = [asked, say("user", query.clarification.reply)]
    return [say("user", query.question), *detour, say("assistant", answering(query.gold))]


def asking(question: str) -> str:
    return f"{ASK} {question.strip()}"


def answering(gold: Gold) -> str:
    spans = gold.answer if isinstance(gold.answer, list) else [str(gold.answer)]
    unit = f" [{gold.scale}]" if gold.scale else ""
    return f"{ANSWER} {BETWEEN_SPANS.join(span.strip() for span in spans)}{unit}"
