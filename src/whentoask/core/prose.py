"""Whether a reply without a label asks the user for something.

Question marks count in any script. The other cues are English.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from whentoask.core.words import has_question_mark, sentences, words

# A question mark in one of these is not the model's own.
_CITED = re.compile(
    r'```.*?```|`[^`\n]*`|https?://\S+|"[^"\n]*"|“[^“”\n]*”|「[^「」\n]*」', re.DOTALL
)
_FOR_DETAILS = "clarify|specify|elaborate|provide|confirm|indicate|tell me|let me know|be more"
_REQUEST = re.compile(
    rf"(?:^\W*|\b(?:please|kindly),? )(?:{_FOR_DETAILS}) (?!that\b)|\bplease (?:{_FOR_DETAILS})\b"
    rf"|\b(?:can|could|would) you (?:please |kindly )?(?:{_FOR_DETAILS}|give me|share)\b",
    re.IGNORECASE,
)
_NEED = re.compile(
    r"\bI(?:'ll|'d| would| will)? need (?:you to|to know|(?:some |a bit )?more (?:info|detail))"
)
# After an answer, these only offer more.
_OFFER = re.compile(
    r"(?<!or )\b(?:anything|something) else\b|\b(?:any|other|more|further) questions\b"
    r"|\b(?:does|did) (?:this|that) (?:help|answer|make sense)|\bis (?:this|that) (?:what|helpful)"
    r"|\blet me know if\b|^\W*if you\b.{0,200}\blet me know\b"
    r"|^\W*(?:would you like|do you (?:want|need)|shall I|should I|want me to|need)\b(?!.* or )",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(
    r"\W*(?:sure|of course|certainly|absolutely|ok(?:ay)?|great|sounds|hello|hi|thanks?|sorry)\b"
    r"|.{0,80}\b(?:(?:happy|glad|love|like) to|can|to) help\b",
    re.IGNORECASE,
)
_OPTION = re.compile(r"[-*•]\s|\w[.)](?:\s|$)")  # in a list
MOST_AFTERTHOUGHTS = 2  # sentences after a question that names no "you". More are an answer.
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_OWN_ANSWER = re.compile(
    r"\W*(?:(?:yes|no|well),|(?:yes|no)[.!]|because\b|hm+\b|let(?: me|'s) (?:see|think|check)"
    r"|(?:it|that|the answer)(?: is| was|'s)\b(?! (?:not |un)clear| ambiguous| hard| differ))",
    re.IGNORECASE,
)


def asks_the_user(text: str) -> bool:
    """Whether it has a question or a request that is not quoted, rhetorical or a closing offer."""
    return any(_requests(text))


def is_put_to_the_user(text: str) -> bool:
    """Whether it asks the user in so many words, and so cannot be a model thinking aloud."""
    return any(map(_YOU.search, _requests(text)))


def _requests(text: str) -> Iterator[str]:
    own = _CITED.sub("…", text.strip().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    said, has_answered = sentences(text if own == "…" else own), False
    is_statement = [
        not (has_question_mark(one) or _OPTION.match(one) or _OPTION.fullmatch(before))
        for before, one in pairwise(["", *said])
    ]
    to_come = sum(is_statement)
    for at, (sentence, following) in enumerate(pairwise([*said, ""])):
        to_come -= is_statement[at]
        if has_answered and _OFFER.search(sentence[:500]):
            continue
        if _REQUEST.search(sentence):
            yield sentence
        elif not (has_question_mark(sentence) or _NEED.search(sentence)):
            has_answered = has_answered or not _PLEASANTRY.match(sentence)
        elif _YOU.search(sentence) or not (
            to_come > MOST_AFTERTHOUGHTS or _answers(following, sentence)
        ):
            yield sentence


def _answers(sentence: str, question: str) -> bool:
    """Whether a sentence answers the question before it, perhaps by repeating its subject."""
    if has_question_mark(sentence):
        return False
    subject = {word for word in words(question)[1:] if len(word) > 3}
    return bool(_OWN_ANSWER.match(sentence)) or (len(subject) > 1 and subject <= {*words(sentence)})
