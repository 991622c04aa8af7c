"""A question that stands alone with its context, and what counts as its answer."""

import re

from whentoask.environments.questions.queries import BareQuery, parse, plain
from whentoask.environments.questions.transcripts import TwoStepTranscript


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
        answers = map(plain, self.answers)
        return text in answers if exactly else any(_holds(text, answer) for answer in answers)


Transcript = TwoStepTranscript[Item]


def _holds(text: str, answer: str) -> bool:
    whole = rf"(?<![\w./-])(?<!\d[,:]){re.escape(answer)}(?![\w+#]|[.,:/-]\d)"
    # These are common words too, so they count only at the start.
    common = answer in ("yes", "no") or (len(answer) == 1 and answer.isalpha())
    return bool((re.match if common else re.search)(whole, text.lstrip("(*") if common else text))
