"""Which of a data set's labels call for a question."""

from collections import Counter
from collections.abc import Callable, Iterable

from whentoask.core.errors import UserError
from whentoask.core.rows import Entry, look_up
from whentoask.core.yes_no import yes_or_no
from whentoask.environments.items.reading.layout import Layout, LayoutError

LABELS_SHOWN = 12
Reading = Callable[[str], bool | None]  # None for a label that cannot be read


def labels_in(entries: Iterable[Entry], path: str) -> Counter[str]:
    return Counter(label_of(look_up(entry.values, path)) for entry in entries if not entry.problem)


def label_of(value: object) -> str:
    return "" if value is None else str(value).strip().casefold()


def reading_of(seen: Counter[str], layout: Layout) -> Reading:
    """Return how to read the labels of a whole data set, or refuse if the options do not say."""
    counts = ", ".join(
        f"{label[:40]!r} ({count})" for label, count in seen.most_common(LABELS_SHOWN)
    )
    wanted = list(map(label_of, layout.ambiguous_when))
    if not wanted:
        # A few among many are slips, which are named with their lines.
        unread = sum(count for label, count in seen.items() if label and yes_or_no(label) is None)
        if 2 * unread > seen.total():
            raise LayoutError(
                f"`ambiguous` has the labels {counts}, and not yes and no. Say which of them call "
                "for a question, with --ambiguous-when LABEL for each."
            )
        return yes_or_no
    meant, found = set(map(_meaning, wanted)), set(map(_meaning, seen))
    if seen and (absent := [label for label in wanted if _meaning(label) not in found]):
        raise UserError(
            f"No row has the label {' or '.join(map(repr, absent))}. The labels are {counts}."
        )
    return lambda label: _meaning(label) in meant if label else None


def _meaning(label: str) -> object:
    return label if (truth := yes_or_no(label)) is None else truth
