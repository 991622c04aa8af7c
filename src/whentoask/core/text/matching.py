"""Whether a reply gives an answer, by the usual normalisation of question answering."""

from collections import Counter
from functools import lru_cache
from itertools import dropwhile

import regex

from whentoask.core.text.prose import is_an_opening
from whentoask.core.text.words import is_number, placed_words, sentences

# Words that may stand around an answer without offering another.
_LINKS = """is was are were be will would has had have does did do of in on at to by for from with
as about called named its"""
_FILLER = """it that this they he she i there their his her answer think believe so
答案 是 在 的 为 為 它 是在 答え は が の です でした だ है हैं"""
_DOUBTS = """not never no isnt wasnt arent werent cant cannot doesnt dont or nor either except than
不 不是 不在 没有 沒有 或 或者 还是 還是 ない せん または
ไม่ ไม่ใช่ หรือ nicht kein pas не नहीं ليس"""
LINKS, DOUBTS = frozenset(_LINKS.split()), frozenset(_DOUBTS.split())
FILLER = LINKS | frozenset(_FILLER.split())
MOST_OTHER_WORDS = 2
# An option's letter before its text, or a word such as "Respuesta:" before the answer.
_HEADING = regex.compile(r"\W*(\p{L}(?=[):])|[\p{L}\p{M}]+(?= ?[:\uff1a]))[) ]?[:\uff1a]?")
_LETTER_A = regex.compile(r"\w A\b")
_ARTICLE_A = regex.compile(r"(?<=\w )a (?!(?:and|or|is|was)\b)(?=\w\w)")
# A version or a section has two whole numbers, so its zeros count: 3.10 is not 3.1.
_TWO_PARTS = regex.compile(r"(?<![\d.,])\d++\.0*[1-9]\d*+(?![.,]?\d|%)")
_NUMBERED = "version|release|section|chapter|clause|paragraph|verse|theorem"
_ASKS_FOR_A_VERSION = regex.compile(
    rf"(?i)\b(?:which|what)(?: is| was|'s)?(?: the)?(?: (?!(?:of|in|for|from) )\w+){{0,2}}"
    rf" (?:{_NUMBERED})\b"
)
_IS_A_VERSION = regex.compile(  # after a name, which is neither a currency nor a word of measure
    rf"(?:\b(?i:v|(?:{_NUMBERED}) )|§ ?"
    r"|\b(?!(?:[A-Z]{3}|Rs|pH|A(?:bout|round|pproximately)|Nearly|Over|Under|Up|Down) )"
    rf"(?=\w*\p{{Lu}})\w\w++ ){_TWO_PARTS.pattern}(?! \p{{Ll}})"
)
# Arabic and Hebrew are written with their vowels or, more often, without.
_VOWEL_POINTS = regex.compile(r"(?V1)[\p{Mn}&&[\p{Block=Arabic}\p{Block=Hebrew}]]")


@lru_cache(4096)  # since each reply meets each right answer, for several metrics
def tokens(text: str) -> tuple[str, ...]:
    """Return the words without articles. "A" stays where it names something, as in "vitamin A"."""
    placed = list(placed_words(text))
    words = [word for word, _ in placed]
    around = zip(placed, ["", *words], [*words[1:], ""], strict=False)
    kept = [word for (word, after), *sides in around if not _is_article(word, after, *sides)]
    return tuple(kept or words or text.casefold().split())


def equals(reply: str, answer: str, question: str = "") -> bool:
    reply, answer = _alike(reply, answer, question)
    return tokens(reply) == tokens(answer) != ()


def gives(reply: str, answer: str, question: str) -> bool:
    """Whether the first sentence states the answer, and neither denies it nor offers another."""
    reply, answer = _alike(reply, answer, question)
    wanted = tokens(answer)
    if equals(reply, answer) or not wanted:
        return bool(wanted)
    if heading := _HEADING.match(reply):
        if tokens(heading[1]) == wanted and _is_letter(heading[1].lower()):
            return not any(map(_is_letter, set(tokens(reply[heading.end() :])) - {"i"}))
        is_a_label = len(heading[1]) > 1 or (heading[0].endswith("A:") and len(wanted[0]) > 1)
        if is_a_label and tokens(heading[1])[0] not in {*DOUBTS, wanted[0]}:
            reply = reply[heading.end() :]
    words = tokens(" ".join(_statements(reply)[: len(_statements(answer))]))
    starts = [at for at in range(len(words)) if words[at : at + len(wanted)] == wanted]
    if not starts:
        return False
    before, after = words[: starts[0]], words[starts[0] + len(wanted) :]
    if wanted in (("yes",), ("no",)):  # common words too, so they count only at the start
        return not before and not {"yes", "no", "or", "idea", "clue"} & set(after[:2])
    asked = set() if "or" in tokens(question) else set(tokens(question))
    if DOUBTS & ({*before, *after} - asked):
        return False
    others = [word for word in before + after if word not in FILLER and word not in asked]
    is_option = len(wanted) == 1 and _is_letter(wanted[0])
    if is_option and before in (("option",), ("choice",)):
        return gives(" ".join(words[1:]), answer, question)
    if is_option and (before or any(map(_is_letter, set(after) - {"i", *wanted}))):
        return False
    if any(map(is_number, wanted)):  # any word may be its unit
        return not any(map(is_number, others))
    return len(others) <= MOST_OTHER_WORDS and not {*before[-1:], *after[:1]} & set(others)


def token_f1(reply: str, answer: str, question: str) -> float:
    ours, theirs = map(Counter, map(tokens, _alike(reply, answer, question)))
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def _is_article(word: str, after: str, previous: str, following: str) -> bool:
    if word != "a":
        return word in ("an", "the")
    is_named = following in LINKS | DOUBTS | {"", "and", "because"} or _is_letter(following)
    return after.isspace() and previous in LINKS | {""} and not is_named


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.islower()


def _alike(reply: str, answer: str, question: str) -> tuple[str, str]:
    """Vowel points count only where both texts have them, and "a" where either has a letter A."""
    if _TWO_PARTS.search(answer) and (
        _IS_A_VERSION.search(answer) or _ASKS_FOR_A_VERSION.search(question)
    ):  # with a third part, it is no longer read as a decimal
        reply, answer = (_TWO_PARTS.sub(r"\g<0>.0", text) for text in (reply, answer))
    if not (_LETTER_A.search(reply) or _LETTER_A.search(answer)):
        reply, answer = _ARTICLE_A.sub("", reply), _ARTICLE_A.sub("", answer)
    if _VOWEL_POINTS.search(reply) and _VOWEL_POINTS.search(answer):
        return reply, answer
    return _VOWEL_POINTS.sub("", reply), _VOWEL_POINTS.sub("", answer)


def _statements(text: str) -> list[str]:
    """Return the sentences, without a greeting such as "Sure!"."""
    every = sentences(text.replace("; ", ";\n"))
    return list(dropwhile(is_an_opening, every)) or every
