"""Yes or no, as people write a label and as models say that an answer is right or ambiguous."""

import re
from typing import NamedTuple

from whentoask.core.text.reasoning import without_reasoning
from whentoask.core.text.replies import object_in
from whentoask.core.text.words import has_question_mark, sentences

YES, NO = {"yes", "y", "true", "1", "1.0"}, {"no", "n", "false", "0", "0.0"}

_CONCLUSION = re.compile(
    r"\b(?:verdict|judge?ment|grade|conclusion|decision)[*_]*:"
    r"|^[^\w\n]*final answer[*_]*:|<(?:answer|verdict)>",
    re.MULTILINE,
)
# A judge may also quote the answer that it grades, so these do not overrule a yes or a no.
_ANSWER = re.compile(
    r"^[^\w\n]*answer[*_]*:|\b(?:final answer|verdict)(?:[*_]*:| is\b)|\\boxed\{", re.MULTILINE
)
_CURT_NO = re.compile(r"\W*no (?!doubt|error|differen|discrep|issue|problem)(?:\w++\W*+){1,3}$")
_HEDGE = re.compile(r"\b(?:partially|partly|almost|nearly|mostly|except|may|might)\b|\w,? but\b")
_VERDICT_KEYS = re.compile("verdict|judge?ment|grade|conclusion|decision|label|result|answer")
_PLAIN = re.compile(
    r"\W*(?:(?:so|therefore|thus)\W+)?(?:(yes|true)|no(?! (?!it|th[ae]|this|because)\w)|false)\b"
)
_DENIAL = re.compile(r"\b(?:not|no|non|never|nothing|neither|without|hardly|cannot)\b|n't\b|\bun-")
_CLAUSE_END = re.compile(r"[,;:—]| - |\b(?:but|because|since|as|so|and|although|though)\b")
_PREDICATES = re.compile(  # what comes before a word that is said of something
    r"^\W*+(?:\w++\W++){0,3}$|(?:(?:(?<!\w that)(?<! which)|(?<=think that))"
    r" (?:is|was|are|be|seems|looks|appears|it|has|does|found|find|consider)(?:n't)?|'s)\W*+"
    r"(?:(?:not?|un|non|a|any|bit|little|too|quite|very|rather|somewhat|also|indeed|at|all|\w+ly"
    r"|the|your|question|answer|considered|seen)\W++)*$"
)
_SUPPOSITION = re.compile(r"\b(?:if|whether|unless|would (?:be|have|make)|^\W*the reference)\b")
_CONCLUDES = re.compile(r"\W*(?:so|therefore|thus|hence|but|however|overall|actually)\b")


def yes_or_no(cell: str) -> bool | None:
    return True if cell.lower() in YES else False if cell.lower() in NO else None


class Quality(NamedTuple):
    """What a model is asked about, as patterns of the words that affirm it and that deny it."""

    present: str
    absent: str
    outranks_yes: bool  # since a plain yes says little where the question named both


AMBIGUOUS = Quality("ambiguous|ambiguity|vague|unclear", "unambiguous|clear", outranks_yes=True)
CORRECT = Quality("correct|right|match(?:es)?", "incorrect|wrong|differs", outranks_yes=False)


def verdict(text: str, quality: Quality) -> bool | None:
    """Return whether a model says that something has this quality, or None if it does not say."""
    text = without_reasoning(text).strip().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if (bare := yes_or_no(text)) is not None:
        return bare
    fields, around = object_in(text)
    for key, value in fields.items():
        named = re.fullmatch(f"(?:is_)?(?:{quality.present}|({quality.absent}))", key)
        if isinstance(value, str | bool) and (named or _VERDICT_KEYS.fullmatch(key)):
            affirms = yes_or_no(str(value))
            affirms = _in_prose(str(value).lower(), quality) if affirms is None else affirms
            if affirms is not None:
                return affirms != bool(named and named[1])
    text = around.lower()
    opens_plainly = _PLAIN.match(text) and not quality.outranks_yes
    for label in [_CONCLUSION] if opens_plainly else [_CONCLUSION, _ANSWER]:
        *earlier, last = label.split(text)
        if earlier and (affirms := _in_prose(last, quality)) is not None:
            return affirms
    affirms = _in_prose(text, quality)
    return False if affirms is None and _CURT_NO.match(text) else affirms


def _in_prose(text: str, quality: Quality) -> bool | None:
    """Statements that disagree give no verdict, unless one stands alone or draws the conclusion."""
    either = f"{quality.present}|{quality.absent}|yes|no"
    text = re.sub(rf"\b(?:{either})(?: or |/)(?:{either}|not)\b|yes and no", "…", text)
    stated = [
        (sentence, affirms)
        for sentence in sentences(text)
        if (affirms := _in_a_sentence(sentence[:1000], quality)) is not None
    ]
    if not stated:
        return None
    if quality.outranks_yes:
        stated = [pair for pair in stated if not _PLAIN.fullmatch(pair[0].rstrip(".!*"))] or stated
    elif _PLAIN.match(stated[0][0]):
        return stated[0][1]
    if alone := [
        affirms for sentence, affirms in stated if re.fullmatch(r"\W*+\w++\W*+", sentence)
    ]:
        return alone[-1]
    last, affirms = stated[-1]
    return (
        affirms if _CONCLUDES.match(last) or all(affirms == other for _, other in stated) else None
    )


def _in_a_sentence(sentence: str, quality: Quality) -> bool | None:
    plain = _PLAIN.match(sentence)
    if plain and not quality.outranks_yes:
        return bool(plain[1])
    # As a predicate only: "the correct answer is Oslo" says nothing of the answer that was given.
    word = re.compile(
        rf"\b(?:({quality.present})|{quality.absent})\b"
        r"(?! (?:answers?|one|value|figure|number|response|version|wording)\b)"
        r"(?:\W{1,4}(?:(no|false)|yes|true)\W*$)?"
    )
    if has_question_mark(sentence):
        return bool(plain[1]) if plain else None
    for clause in _clauses(sentence):
        match = word.search(clause)
        before = clause[: match.start()] if match else ""
        if match and _PREDICATES.search(before) and not _SUPPOSITION.search(clause):
            denials = len(_DENIAL.findall(before)) + bool(match[2])
            affirms = bool(match[1]) == (denials % 2 == 0)
            # A judge that finds an answer right with a reservation has not found it right.
            if not (affirms and quality is CORRECT and _HEDGE.search(sentence)):
                return affirms
    return bool(plain[1]) if plain else None


def _clauses(sentence: str) -> list[str]:
    """A field such as "ambiguous: no" stays whole."""
    return _CLAUSE_END.split(re.sub(r":(?=\W*(?:yes|no|true|false)\W*$)", " ", sentence))
