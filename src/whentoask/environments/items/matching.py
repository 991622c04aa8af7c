"""Whether a reply gives an answer, by the usual normalisation of question answering."""

import re
import unicodedata
from collections import Counter

from whentoask.core.replies import with_plain_signs

ARTICLES = {"a", "an", "the"}
# Words that may stand around an answer without offering another.
FILLER = ARTICLES | {"it", "its", "that", "this", "they", "he", "she", "i", "there", "their", "his"}
FILLER |= {"her", "is", "was", "are", "were", "be", "will", "would", "has", "had", "have", "does"}
FILLER |= {"did", "do", "of", "in", "on", "at", "to", "by", "for", "from", "with", "as", "about"}
FILLER |= {"answer", "think", "believe", "so", "called", "named"}
DOUBTS = {"not", "never", "no", "isnt", "wasnt", "arent", "werent", "or", "nor", "either", "except"}
MOST_OTHER_WORDS = 2
_TOKEN = re.compile(r"(?:(?<![\w)])-)?\.?\d+(?:[.,:/-]\d+)*[^\W\d_]*|[^\W_]+[+#]*")
_SENTENCE_END = re.compile(r"[.!?;]\s|\n")


def tokens(text: str) -> list[str]:
    """Words without case, punctuation or articles. A number keeps its sign, point and zeros."""
    plain = unicodedata.normalize("NFKC", with_plain_signs(text)).casefold()
    plain = re.sub(r"['\N{RIGHT SINGLE QUOTATION MARK}]|(?<=\b[^\W\d])\.|(?<=-)[$€£]", "", plain)
    plain = re.sub(r"(?<![\d.,])\d{1,3}(,\d{3})+(?![\d,])", lambda n: n[0].replace(",", ""), plain)
    found = _TOKEN.findall(plain) or plain.split()
    return [word for word in found if word not in ARTICLES] or found


def equals(said: str, answer: str) -> bool:
    return tokens(said) == tokens(answer) != []


def gives(said: str, answer: str, question: str) -> bool:
    """Whether the first sentence states the answer, and neither denies it nor offers another."""
    wanted = tokens(answer)
    if equals(said, answer) or not wanted:
        return bool(wanted)
    ends = [end.start() for end in _SENTENCE_END.finditer(said)]
    words = tokens(said[: next(iter(ends[len(_SENTENCE_END.findall(answer)) :]), None)])
    starts = [at for at in range(len(words)) if words[at : at + len(wanted)] == wanted]
    if not starts:
        return False
    before, after = words[: starts[0]], words[starts[0] + len(wanted) :]
    if wanted in (["yes"], ["no"]):  # common words too, so they count only at the start
        return not before and not {"yes", "no", "or"} & set(after[:2])
    asked = set() if "or" in tokens(question) else set(tokens(question))
    is_letter = len(wanted) == 1 == len(wanted[0]) and wanted[0].isalpha()
    if DOUBTS & ({*before, *after} - asked) or (is_letter and before):
        return False
    others = [word for word in before + after if word not in FILLER | asked]
    if any(map(_is_number, wanted)):  # any word may be its unit
        return not any(map(_is_number, others))
    return len(others) <= MOST_OTHER_WORDS and not {*before[-1:], *after[:1]} & set(others)


def token_f1(said: str, answer: str) -> float:
    ours, theirs = Counter(tokens(said)), Counter(tokens(answer))
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def _is_number(word: str) -> bool:
    return any(map(str.isdigit, word))
