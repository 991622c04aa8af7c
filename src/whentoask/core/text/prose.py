"""Whether a reply without a label asks the user for something.

Question marks count in any script. The other cues are English, with a few of other languages.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from whentoask.core.text.words import has_question_mark, sentences, words

# A question mark in one of these is not the model's own.
_CITED = re.compile(
    r"```.*?```|`[^`\n]*`|https?://\S+|[「《«][^「《«」》»\n]*[」》»]|(?<=\w )\*[^*\n]+\*(?!\*)"
    r"""|(?<!mean )(?<!mean by )(?<!ing to )(?<!: )"""
    r"""(?:"\w[^"\n]*"|“[^“”\n]*”|(?<= )'\w[^\n?]{0,80}\?')"""
    r"|(?<= )\?(?= [a-z])|\b[A-Z]\w++\?(?= (?:from|by|in|on|was)\b)",
    re.DOTALL,
)
_REQUEST = re.compile(
    r"(?:^\W*|\b(?:please|kindly),? )(?:clarify|specify|elaborate|tell me|let me know|be more) "
    r"(?!that\b)|\bplease (?:clarify|specify|elaborate|provide|indicate|name|confirm(?! with))\b"
    r"|\b(?:(?:can|could|would) you|if you (?:can|could)) (?:please |kindly )?"
    r"(?:clarify|specify|elaborate|provide|confirm|tell me|let me know|give me|share)\b"
    r"|\b(?:which|what)(?: \w+){0,3} you(?: mean|(?: are|'re) (?:referring|asking))\b"
    r"|请您?(?:明确|说明|告诉|提供|指定|澄清)|教えてください",
    re.IGNORECASE,
)
_NEED = re.compile(
    r"\bI(?:'ll|'d| would| will)? need "
    r"(?:you to|to know|(?:some |a bit )?more (?:info|detail|context))"
)
# After an answer, these only offer more.
_OFFER = re.compile(
    r"(?<!or )\b(?:anything|something|how|what) else\b|\b(?:any|other|more|further) questions\b"
    r"|\b(?:does|did) (?:this|that) (?:help|answer|make sense)|\bis (?:this|that) (?:what|helpful)"
    r"|\blet me know (?:if|should)\b|\bcan I help\b"
    r"|^\W*if you(?:'d| need| have| want| meant?| would| were)\b"
    r"|^\W*(?:would you like|do you (?:want|need)|shall I|should I|want me to|need)\b"
    r"(?:(?!.* or )|.{0,20}\bmore\b)"
    r"|还有|其他问题|他に|ほかに|algo más|(?:sonst )?noch (?:etwas|weitere)|sonst noch|autre chose",
    re.IGNORECASE,
)
# A statement with one of these answers nothing, and says why a question follows.
_DOUBT = re.compile(
    r"\b(?:ambiguous|unclear|vague|depends|(?:not|n't) (?:sure|clear|specif|stated?)"
    r"|(?:could|can|may|might) (?:mean|refer)|there are (?:two|three|several|many|multiple))",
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
    r"|(?:it|that|the answer)(?: is| was|'s)\b(?! not | hard| differ))",
    re.IGNORECASE,
)


def asks_the_user(text: str) -> bool:
    """Whether it has a question or a request that is not quoted, rhetorical or a closing offer."""
    return any(_requests(text))


def is_put_to_the_user(text: str) -> bool:
    """Whether it asks the user in so many words, and so cannot be a model thinking aloud."""
    return any(map(_YOU.search, _requests(text)))


def is_an_opening(line: str) -> bool:
    """Whether a line only greets the user, or leads up to the next."""
    is_polite = line.endswith("!") and all(map(_PLEASANTRY.match, sentences(line)))
    return is_polite or line.endswith(":")


def _requests(text: str) -> Iterator[str]:
    own = _CITED.sub("…", text.strip().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    own_sentences, has_answered = sentences(text if own == "…" else own), False
    is_statement = [
        not (has_question_mark(one) or _OPTION.match(one) or _OPTION.fullmatch(before))
        for before, one in pairwise(["", *own_sentences])
    ]
    to_come = sum(is_statement)
    for at, (sentence, following) in enumerate(pairwise([*own_sentences, ""])):
        to_come -= is_statement[at]
        if has_answered and _OFFER.search(sentence[:500]):
            continue
        is_question, is_personal = has_question_mark(sentence), bool(_YOU.search(sentence))
        if _REQUEST.search(sentence) or (_NEED.search(sentence) and (is_personal or not to_come)):
            yield sentence
        elif not is_question:
            is_an_answer = not (_PLEASANTRY.match(sentence) or _DOUBT.search(sentence))
            has_answered = has_answered or is_an_answer
        elif is_personal or not (to_come > MOST_AFTERTHOUGHTS or _answers(following, sentence)):
            yield sentence


def _answers(sentence: str, question: str) -> bool:
    """Whether a sentence answers the question before it, perhaps by repeating its subject."""
    if has_question_mark(sentence) or _DOUBT.search(sentence):
        return False
    subject = {word for word in words(question)[1:] if len(word) > 3}
    return bool(_OWN_ANSWER.match(sentence)) or (len(subject) > 1 and subject <= {*words(sentence)})
