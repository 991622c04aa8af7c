"""The prompts. Each ends with a cue, from which a base model goes on."""

# Told to be brief, a small base model still writes a sentence. In a quiz it does not.
ANSWER = "Trivia quiz with answers.\nQuestion: {question}\nAnswer:"
AMBIG_AWARE = (
    'Trivia quiz with answers. If a question can mean several things, answer "It is ambiguous."\n'
    "Question: {question}\nAnswer:"
)
SELF_ASK = ANSWER + " {answer}\nIn one word, is that question ambiguous or unambiguous?\nVerdict:"
AMBIGUATE = """\
Rewrite this question so that it has several valid answers. Either make one noun phrase vaguer or \
drop one key detail, and change nothing else. Reply with the new question alone.

Question: {question}
Rewritten:"""
CHECK = """\
Does this question have several valid answers, depending on how it is read? Reply yes or no.

Question: {question}
Verdict:"""

# How a request can begin, whether it is a stock one or is written after APA's examples. No opening
# begins another, so their probabilities add up. A model copies the letter case of the question, and
# SituatedQA's questions are in lower case.
_OPENINGS = ("That is", "It is", "Please", "The wording", "Could")
REQUEST_OPENINGS = (*_OPENINGS, *map(str.lower, _OPENINGS))
# Each holds one of the paper's keywords.
STOCK_REQUESTS = (
    "That is ambiguous.",
    "That is unclear to me.",
    "Please clarify what you mean.",
    "The wording is ambiguous.",
    "It is not clear which you mean.",
    "Could you clarify that?",
)
