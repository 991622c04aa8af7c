"""The words and sentences of a text in any script, by Unicode's rules.

The `regex` package has the properties of characters. ICU's dictionaries divide the scripts that
are written without spaces, such as Chinese, Japanese and Thai.
"""

import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

import regex
from icu4py.breakers import WordBreaker

_UNSPACED = r"[[\p{L}\p{M}]&&[\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}\p{Han}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]"
_WORD = regex.compile(
    r"(?P<number>(?:(?<![\p{Latin}\p{N})])-)?(?:(?<![\p{L}.])\.)?[0-9]++(?:[.,:/^-][0-9]++)*+"
    r"(?:e[+-]?[0-9]{1,2}\b)?)"
    r"(?P<suffix>(?:st|nd|rd|th|bn|\p{Latin})(?!\p{Latin})|[百千万萬亿億만억]*+)"
    rf"|(?P<unspaced>{_UNSPACED}++\p{{M}}*+)"
    rf"|\p{{L}}{_LETTER}*+[+#]*+",
    regex.VERSION1 | regex.IGNORECASE,
)
_MINUS = regex.compile(
    r"[\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}]|(?<![\w%)])\N{EN DASH}(?=[$.\d])"
)
# These have to be read before NFKC, which would make them a plain space and a plain digit.
_THOUSANDS = regex.compile(r"(?<=\d)[\xa0\u2009\u202f\N{ARABIC THOUSANDS SEPARATOR}](?=\d{3}\b)")
_POWER = regex.compile(r"(?<=\d)(?=[\p{Decomposition_Type=Super}&&\p{N}])", regex.VERSION1)
_RANGE = regex.compile(r"(?<=\d)\p{Dash_Punctuation}(?=\d)")
_OTHER_DIGIT = regex.compile(r"[\d--0-9]", regex.VERSION1)
_SILENT = regex.compile(
    r"['\N{RIGHT SINGLE QUOTATION MARK}\N{ARABIC TATWEEL}\p{Default_Ignorable_Code_Point}]"
    r"|(?<=\b\p{Cased})\.(?: (?=\p{Cased}\.))?(?![0-9])"  # as in "U.S." and "J. K."
    r"|(?<=\w)입니다\b"  # Korean's "is", which is joined to the word before it
    r"|(?<=-)\p{Currency_Symbol}"
    r"|(?<=[iI])\N{COMBINING DOT ABOVE}"  # which folding leaves of the Turkish capital I
)
_GROUPED = regex.compile(
    r"-?[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*|(?:,[0-9]{3})*),[0-9]{3}(?:\.[0-9]+)?"
)
_DECIMAL = regex.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?|\.[0-9]+)(?:e[+-]?[0-9]+)?")
_STOP = r"[\p{Sentence_Terminal}--[.!?]]"
_ABBREVIATION = (
    r"\b(?:approx|ca|St|Mrs?|Ms|Dr|vs|e\.g|i\.e|\p{Lu}\. ?\p{Lu})\.|\b\p{Lu}\.(?= \p{Lu}\.)"
)
_SENTENCE = regex.compile(
    rf"""\S.*?(?:(?<=[.!?]["')\]*_]{{0,3}})(?=\s)(?<!{_ABBREVIATION})|(?<={_STOP})(?!{_STOP})|$)""",
    regex.VERSION1 | regex.MULTILINE,
)


def words(text: str) -> list[str]:
    """Return the words in lower case, without punctuation. Equal numbers are spelt alike."""
    found = []
    for match in _WORD.finditer(_folded(text)):
        if match.lastindex:
            found += _number_or_unspaced(match)
        else:
            found.append(match[0])
    return found


def placed_words(text: str) -> Iterator[tuple[str, str]]:
    """Yield each word with the character that follows it, if any."""
    text = _folded(text)
    for match in _WORD.finditer(text):
        after = text[match.end() : match.end() + 1]
        for word in _number_or_unspaced(match) if match.lastindex else [match[0]]:
            yield word, after


def plain_number(number: str) -> str:
    """Return the shortest spelling of a number. A date, a range and a code such as 007 stay."""
    if _GROUPED.fullmatch(number):
        number = number.replace(",", "")
    if not _DECIMAL.fullmatch(number):
        return number
    digits = f"{Decimal(number.replace(',', '.')):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def is_number(word: str) -> bool:
    return any(map(str.isdigit, word))


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def has_question_mark(text: str) -> bool:
    return bool(_question_mark().search(text))


def with_plain_signs(text: str) -> str:
    return _MINUS.sub("-", text)


def _number_or_unspaced(match: regex.Match[str]) -> list[str]:
    if match["unspaced"]:
        return list(WordBreaker(match[0], "und"))
    return [plain_number(match["number"]) + match["suffix"]]


def _folded(text: str) -> str:
    if not text.isascii():
        text = _POWER.sub("^", _THOUSANDS.sub(",", with_plain_signs(text)))
        text = _RANGE.sub("-", text)
        text = text.replace("\N{ARABIC DECIMAL SEPARATOR}", ".").replace("\u200b", " ")
        text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), text)
    return _SILENT.sub("", unicodedata.normalize("NFKC", text).casefold())


@cache
def _question_mark() -> regex.Pattern:
    """Unicode has no property for question marks, but its names for them say what they are."""
    punctuation = regex.findall(r"\p{Po}", "".join(map(chr, range(0x10000))))
    marks = "".join(mark for mark in punctuation if "QUESTION" in unicodedata.name(mark, ""))
    # Greek's is usually stored as a semicolon, and Chinese and Japanese may leave it to a particle.
    return regex.compile(rf"[{marks}]|(?:\p{{Greek}}{{2}};|[吗嗎]。?|[すた]か。?)\s*$")
