"""Ways to predict the label "should ask" from the surface of a text, fitted on training data.

If one does as well as a model, the benchmark does not show that the model sees any ambiguity.
The report reads only this module's limits, so scikit-learn is imported where it is used.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whentoask.analysis.decisions import macro_f1_of
from whentoask.core.text.words import is_number, words

FOLDS = 5
MOST_EXAMPLES, LAST_WORDS = 20_000, 200  # so that any data set is audited in seconds
LENGTHS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 25, 30, 40, 60, 100, 150)

ShouldAsk = NDArray[np.bool_]
Scores = NDArray[np.float64]


class Fitted(NamedTuple):
    rule: str  # in words
    score: Callable[[Sequence[str]], Scores]  # it asks where this is above zero


class Shortcut(NamedTuple):
    fitted: Fitted
    macro_f1: float  # on training examples that it was not fitted on


def fit_shortcuts(training: pd.DataFrame) -> dict[str, Shortcut]:
    """Fit each kind, simplest first, to rows with a `text`, a `group` and `should_ask`."""
    from sklearn.model_selection import GroupKFold

    rows = training.head(MOST_EXAMPLES)
    texts, labels = rows["text"].to_numpy(object), rows["should_ask"].to_numpy(bool)
    count = min(FOLDS, rows["group"].nunique())
    folds = list(GroupKFold(count).split(texts, groups=rows["group"])) if count > 1 else []
    shortcuts = {}
    for name, fit in KINDS.items():
        asks = np.zeros(len(rows), bool)
        for train, test in folds:
            asks[test] = _fitted(fit, texts[train], labels[train]).score(texts[test]) > 0
        macro_f1 = macro_f1_of((asks & labels).sum(), asks.sum(), labels)
        shortcuts[name] = Shortcut(_fitted(fit, texts, labels), float(macro_f1))
    return shortcuts


def _fitted(fit: Callable[..., Fitted], texts: NDArray, labels: ShouldAsk) -> Fitted:
    return (fit if 0 < labels.sum() < len(labels) else _constant)(texts, labels)


def _constant(texts: NDArray, labels: ShouldAsk) -> Fitted:
    asks = labels.mean() > 0.5
    return Fitted(
        "always ask" if asks else "never ask", lambda texts: np.full(len(texts), asks - 0.5)
    )


def _pattern(texts: NDArray, labels: ShouldAsk) -> Fitted:
    """The one pattern whose presence, or absence, predicts the label best."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(analyzer=_patterns, binary=True)
    present = counter.fit_transform(texts)
    hits, matches = present.T @ labels.astype(int), np.asarray(present.sum(0))[0]
    if_present = macro_f1_of(hits, matches, labels)
    if_absent = macro_f1_of(labels.sum() - hits, len(labels) - matches, labels)
    asks_if_present = if_present.max() >= if_absent.max()
    best = counter.get_feature_names_out()[(if_present if asks_if_present else if_absent).argmax()]

    def score(texts: Sequence[str]) -> Scores:
        return np.array([(best in _patterns(text)) == asks_if_present for text in texts]) - 0.5

    return Fitted(f"ask {'if' if asks_if_present else 'unless'} it {best}", score)


def _bag_of_words(texts: NDArray, labels: ShouldAsk) -> Fitted:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(
        TfidfVectorizer(analyzer=_grams), LogisticRegression(C=3, class_weight="balanced")
    )
    model.fit(texts, labels)
    return Fitted("logistic regression on words and pairs of words", model.decision_function)


@lru_cache(MOST_EXAMPLES)  # since each kind reads them again for each fold
def _words(text: str) -> list[str]:
    """Case and punctuation are left out, since they are accidents of how a file was made."""
    return ["0" if is_number(word) else word for word in words(text)[-LAST_WORDS:]]


def _grams(text: str) -> list[str]:
    tokens = _words(text)
    return tokens + list(map(" ".join, pairwise(["<start>", *tokens, "<end>"])))


def _patterns(text: str) -> list[str]:
    """Each completes the words "ask if it". The word 0 stands for any number."""
    tokens = _words(text)
    return [
        "is any text",
        *(f"has '{gram}'" for gram in [*tokens, *map(" ".join, pairwise(tokens))]),
        *(f"starts with '{' '.join(tokens[:size])}'" for size in (1, 2)),
        *(f"ends with '{' '.join(tokens[-size:])}'" for size in (1, 2)),
        *(
            f"has '{word}' among its last {size} words"
            for size in (2, 3, 4)
            for word in tokens[-size:]
        ),
        *(f"has under {size} words" for size in LENGTHS if len(tokens) < size),
    ]


KINDS = {"constant": _constant, "pattern": _pattern, "bag_of_words": _bag_of_words}
