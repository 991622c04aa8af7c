"""The prompts. Each ends with a cue, from which a base model goes on."""

from collections.abc import Sequence

from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling, say

STOPS = ("\n", "\t", "\r", "Question:", "Q:", "A:", "Answer:")

# Told to be brief, a small base model still writes a sentence. In a quiz it does not.
ANSWER = "Trivia quiz with answers.\nQuestion: {question}\nAnswer:"
AMBIG_AWARE = (
    'Trivia quiz with answers. If a question can mean several things, answer "It is ambiguous."\n'
    "Question: {question}\nAnswer:"
)
SELF_ASK = ANSWER + " {answer}\nIn one word, is that question ambiguous or unambiguous?\nVerdict:"
DISAMBIGUATE = """\
If a question leaves out the place, time or context, write it again with what is missing. \
If it is already clear, copy it.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?

Question: What is the chemical symbol for tin?
Rewritten: What is the chemical symbol for tin?

Question: {question}
Rewritten:"""
REQUEST = """\
Each question is ambiguous, and its rewrite shows what it leaves out. Ask for that.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?
Request: That is ambiguous. Which city and year do you mean?

Question: How long is the bridge?
Rewritten: How long is the Golden Gate Bridge?
Request: That is unclear. Which bridge do you mean?

Question: {question}
Rewritten: {rewrite}
Request:"""
AMBIGUATE = """\
Rewrite this question so that it has several valid answers. Either make one noun phrase vaguer or \
drop one key detail, and change nothing else. Reply with the new question alone.

Question: {question}
Rewritten:"""
CHECK = """\
Does this question have several valid answers, depending on how it is read? Reply yes or no.

Question: {question}
Verdict:"""

# Each holds one of the paper's keywords.
STOCK_REQUESTS = (
    "That is ambiguous.",
    "That is unclear to me.",
    "Please clarify what you mean.",
    "The wording is ambiguous.",
    "It is not clear which you mean.",
    "Could you clarify that?",
)


def chat(template: str, **fields: str) -> Chat:
    return [say("user", template.format(**fields))]


def complete(
    model: LanguageModel,
    chats: Sequence[Chat],
    max_new_tokens: int,
    temperature: float = 0,
    seed: int = 0,
) -> list[Completion]:
    """One trimmed line each. As in the authors' code, an empty one becomes a full stop."""
    if not chats:
        return []
    # A chat model may begin by repeating the cue, which then must not end its reply.
    cue = chats[0][0]["content"].rpartition("\n")[2]
    stops = tuple(stop for stop in STOPS if stop != cue)
    said = model.generate(chats, Sampling(max_new_tokens, temperature, seed, stops))
    for one in said:
        one.text = one.text.strip().removeprefix(cue).partition(cue)[0].strip() or "."
    return said
