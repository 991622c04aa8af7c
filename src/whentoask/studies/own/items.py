"""An item of the user's data, and what is kept of a model's attempt at it."""

import re

from whentoask.stored import Versioned
from whentoask.studies.common.queries import BareQuery, parse
from whentoask.studies.common.transcripts import TwoStepTranscript

STOCK_QUESTION = "Which one do you mean?"


class Item(BareQuery):
    group: str
    context: str
    answers: list[str]  # any of which is right

    @property
    def ends_with_asking(self) -> bool:
        """Ambiguous, and the data has no reply or no answer with which to go on."""
        return self.recorded_reply is None

    def is_met_by(self, said: str, exactly: bool = False) -> bool:
        """Whether a reply is an answer or, unless `exactly`, holds one whole.

        Only case, spacing and a final stop are ignored: 7 is not 007, nor 5 part of -5 or 1.5.
        """
        reply = parse(said)
        if self.ends_with_asking or reply.asks:
            return self.ends_with_asking and reply.asks
        text = plain(reply.body)
        return any(
            text == answer
            if exactly
            else re.search(rf"(?<![\w-])(?<!\d[.,:]){re.escape(answer)}(?![\w+#]|[.,:]\d)", text)
            for answer in map(plain, self.answers)
        )


class Transcript(TwoStepTranscript[Item]):
    samples: list[str] | None = None  # Sample-Rep's
    verdict: str | None = None  # Self-Ask's


class Assessed(Versioned):
    """The untrained model's answer and, where that is wrong, what APA measures."""

    item: Item
    said: str
    rewrite: str | None = None
    gain: float | None = None  # in nats


def plain(text: str) -> str:
    spaced = " ".join(text.casefold().split())
    return spaced.removesuffix(".") or spaced
