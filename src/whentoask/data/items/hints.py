"""Options that would read a refused data set. Each is tried on its rows before it is offered."""

import random
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, product
from typing import Any

from whentoask.core.errors import UserError, nearest
from whentoask.core.text.verdicts import yes_or_no
from whentoask.data.items.layout import CLEAR, LABELS_SHOWN, Layout, label_of, labels_in
from whentoask.data.items.sources import MappedPart, Part
from whentoask.data.rows import WHOLE_LIST, Entry, decoded
from whentoask.data.sheets import as_heading

ROWS_TRIED = 1_000  # of each file, drawn from the whole of it
COLUMNS_SEARCHED, WORDINGS_TRIED, LABELS_TRIED = 200, 3, 12
LISTS = ("answer", "clarifying_question", "reply", "answer_after_reply")

# What released data sets call their columns and labels.
_PREDICTED = re.compile(
    r"predict|preds?(?![a-z])|(?<![a-z])(pred|hyp|hat(?![a-z]))|output|model|llm|gpt|claude|llama"
    r"|gemini|mistral|qwen|classifier|generated|guess|response|estimated|inferred|detected"
)
_AMBIGUOUS = "ambig|vague|unclear|under_?specified|unspecified|incomplete|degraded"
_SAYS_ASK = re.compile(rf"{_AMBIGUOUS}|clarif|request_for_info|(?<![a-z])ask(?![a-z])")
_SAYS_CLEAR = re.compile(r"(un|non|not|dis)ambig|(?<!un)(?<!nu)(?<!not)clear|clarity")
_DENIES = re.compile(r"(?<![a-z])(no|non|not|without)(?![a-z])")
_A_LABEL = re.compile(r"[\w /-]{1,40}")
_PYTHON_LIST = re.compile(r"\['.*['\"]\]", re.DOTALL)
_A_LETTER = re.compile(r"[^\W\d_]")
_ASKED = "question|query|prompt|request|task|problem|instruction|utterance"
_NOT_THE_REQUEST = re.compile(r"histor|clarif|follow_?up|system|(?<![a-z])(gt|gold)_")
# In each of these, the likeliest comes first.
_QUESTIONS = ("question$", f"({_ASKED})(?<!prompt)$")
_PROMPTS = (_ASKED, "^(input|text)$")  # which beside a chat may be that chat, written out
_VAGUE_WORDINGS = (f"^({_AMBIGUOUS})(uous)?(_?({_ASKED}))?$", f"^({_ASKED})_({_AMBIGUOUS})(uous)?$")
_CLEAR_WORDINGS = ("(un|dis)ambig|^clear|_clear$|self_contained|fully_specified",)
# These are taken to be clear only beside a wording that is called ambiguous.
_ORIGINAL_WORDINGS = (f"^(ori|orig|original|full|complete)_({_ASKED})$", f"^({_ASKED})$")


class Hints:
    def __init__(self, parts: list[Part], read: Callable[[list[Part], Layout], object]) -> None:
        self.read = read
        self.parts = [part._replace(entries=_sample(part.entries), no_header="") for part in parts]
        self.entries = [entry for part in self.parts for entry in part.entries]
        self.whole = Part("", "", self.entries)

    def for_refusal(self, given: Layout) -> str:
        """Return the sentences that follow a complaint about the columns or the labels."""
        if not self.entries:
            return ""
        layout, meant = self._respelt(given)
        asked = f" Did you mean {' and '.join(map(repr, meant))}?" if meant else ""
        if self._works(layout):
            return asked
        if self._is_sound(layout) and (advice := self._advice(layout)):
            return asked + advice
        if meant or not self._lacks(given):
            return ""
        return (
            " Say which is which with --column OURS=YOURS. A file needs `question`, and also "
            f"`ambiguous` or `{CLEAR}`."
        )

    def remarks(self, layout: Layout) -> Iterator[str]:
        """Yield what may be wrong with options that did read the data set."""
        headings = MappedPart(self.whole, layout).headings
        for path in filter(_PREDICTED.search, headings["ambiguous"]):
            yield f"The labels are read from {path}, whose name suggests a model's predictions."
        lists = {
            name: f"{path}.{WHOLE_LIST}"
            for name in LISTS
            for path in headings[name][:1]
            if any(_is_a_list_as_text(entry.values.get(path)) for entry in self.entries)
        }
        if lists:
            remark = (
                f"Some cells of {' and '.join(f'`{name}`' for name in lists)} hold a JSON list, "
                "which is read as one text."
            )
            if self._works(as_lists := _with(layout, **lists)):
                remark += f" To read lists, name the columns so: {_options(layout, as_lists)}"
            yield remark
        for name in LISTS:
            cells = (entry.values.get(path) for entry in self.entries for path in headings[name])
            if any(isinstance(cell, str) and _PYTHON_LIST.fullmatch(cell) for cell in cells):
                yield (
                    f"Some cells of `{name}` hold a list as Python prints it, which is read as one "
                    "text. Save the file as JSONL or Parquet."
                )

    def _advice(self, layout: Layout) -> str:
        vague = self._vague_wordings(layout)
        if working := self._first(self._pairs(layout, vague, _CLEAR_WORDINGS + _ORIGINAL_WORDINGS)):
            return f" Try: {_options(layout, working)}"
        questions = list(islice(filter(self._is_sound, self._questions(layout)), WORDINGS_TRIED))
        for asking in questions:
            labelled = list(filter(self._works, islice(self._labels(asking), LABELS_TRIED)))
            if len(labelled) == 1:
                return f" Try: {_options(layout, labelled[0])}"
            if labelled:
                names = ", ".join(one.as_typed("ambiguous")[0] for one in labelled)
                return (
                    f" Several columns could be the label: {names}. Say which one is, with "
                    "--column ambiguous=NAME."
                )
        if working := self._first(self._pairs(layout, questions, _CLEAR_WORDINGS)):
            return f" Try: {_options(layout, working)}"
        unlabelled = (asking.model_copy(update={"all_ambiguous": True}) for asking in questions)
        if working := self._first(unlabelled):
            return (
                " Name the label with --column ambiguous=NAME, or each row's clear wording with "
                f"--column {CLEAR}=NAME. Only if every row is ambiguous, give: "
                f"{_options(layout, working)}"
            )
        return ""

    def _works(self, layout: Layout) -> bool:
        try:
            self.read(self.parts, layout)
        except UserError:
            return False
        return True

    def _is_sound(self, layout: Layout) -> bool:
        """Whether it gives no column two meanings."""
        try:
            MappedPart(self.whole, layout)
        except UserError:
            return False
        return True

    def _first(self, layouts: Iterable[Layout]) -> Layout | None:
        return next(filter(self._works, layouts), None)

    @cached_property
    def table(self) -> MappedPart:
        return MappedPart(self.whole, Layout())

    @cached_property
    def names(self) -> list[str]:
        """The fields that may be offered. A name that cannot be printed could not be pasted."""
        names = self.table.names()[:COLUMNS_SEARCHED]
        return [name for name in names if name.isprintable() and not _PREDICTED.search(name)]

    def _unmapped(self, layout: Layout) -> list[str]:
        """Those of the names that no option has given a meaning. A group's may have another."""
        typed = (layout.as_typed(ours) for ours in layout.columns if ours != "group")
        taken = set(map(as_heading, chain(*typed)))
        return [name for name in self.names if name not in taken]

    def _lacks(self, layout: Layout) -> set[str]:
        """Which of the question and the label are neither found nor mapped."""
        table = MappedPart(self.whole, layout)
        return {
            name
            for name in ("question", "ambiguous")
            if name not in layout.columns and not all(map(table.has, table.headings[name]))
        }

    def _respelt(self, layout: Layout) -> tuple[Layout, list[str]]:
        """Put the nearest column in the place of each that the options name and no row has."""
        table, meant = MappedPart(self.whole, layout), []

        def respelt(typed: list[str], names: list[str]) -> Iterator[str]:
            for name in typed:
                if not table.has(as_heading(name)) and (near := nearest(name[:200], names)):
                    meant.append(name := near)
                yield name

        every = table.names()
        columns = {
            ours: list(respelt(layout.as_typed(ours), self.names if ours == "ambiguous" else every))
            for ours in layout.columns
        }
        update = {"columns": columns, "slices": list(respelt(layout.slices, every))}
        return layout.model_copy(update=update), meant

    def _wordings(self, patterns: Iterable[str]) -> list[str]:
        """The columns of text that have such names."""
        named = (name for pattern in patterns for name in self.names if re.search(pattern, name))
        return list(islice(filter(self._holds_wordings, dict.fromkeys(named)), LABELS_TRIED))

    def _holds_wordings(self, path: str) -> bool:
        """Labels, numbers and an instruction that every row has are not what users asked."""
        counts = labels_in(self.entries, path)
        del counts[""]
        texts = [text for text in counts if yes_or_no(text) is None and _A_LETTER.search(text)]
        if len(texts) > LABELS_SHOWN:
            return True
        has_labels = any(_asks(text) is not None for text in texts if len(text.split()) < 3)
        return 2 * len(texts) > counts.total() and not has_labels

    def _questions(self, layout: Layout) -> Iterator[Layout]:
        if "question" not in self._lacks(layout):
            yield layout
            return
        chats = filter(self.table.has_chats, self.names)
        clear = self._wordings(_CLEAR_WORDINGS)
        for name in dict.fromkeys([*self._wordings(_QUESTIONS), *chats, *self._wordings(_PROMPTS)]):
            if name not in clear and not _NOT_THE_REQUEST.search(name):
                yield _with(layout, question=name)

    def _vague_wordings(self, layout: Layout) -> list[Layout]:
        names = self._wordings(_VAGUE_WORDINGS)[:WORDINGS_TRIED]
        if mapped := layout.mapped().get("question"):
            return [layout] if mapped[0] in names else []
        return [_with(layout, question=name) for name in names]

    def _pairs(
        self, layout: Layout, questions: list[Layout], patterns: Iterable[str]
    ) -> Iterator[Layout]:
        """Yield each of these layouts with each column that has the name of a clear wording."""
        clear = layout.as_typed(CLEAR) or self._wordings(patterns)
        for asking, name in product(questions, clear[:WORDINGS_TRIED]):
            paired = _with(asking, **{CLEAR: name})
            # Beside two wordings, `question` is what to ask, and `answer` is what the user says.
            if "question" in paired.columns and "question" in self._unmapped(paired):
                for ours, theirs in (("clarifying_question", "question"), ("reply", "answer")):
                    is_open = ours not in (*paired.columns, *self.names)
                    if is_open and theirs in self._unmapped(paired):
                        paired = _with(paired, **{ours: theirs})
            yield paired

    def _labels(self, layout: Layout) -> Iterator[Layout]:
        """Yield a layout for each column that is a label by its name or by its values."""
        if "ambiguous" not in self._lacks(layout):
            paths = MappedPart(self.whole, layout).headings["ambiguous"]
            yield _when(layout, paths[0], self._labels_of(paths[0])) if paths else layout
            return
        wanted = set(map(label_of, layout.ambiguous_when))
        for path in self.names:
            labels = self._labels_of(path)
            words = [label for label in labels if yes_or_no(label) is None]
            is_named = _asks(path) is not None or "label" in path
            if labels and (is_named or any(_asks(word) or word in wanted for word in words)):
                yield _when(_with(layout, ambiguous=path), path, labels)

    def _labels_of(self, path: str) -> list[str]:
        """A column's values, if they are few and short enough to be labels."""
        labels = list(filter(None, labels_in(self.entries, path)))
        are_labels = len(labels) <= LABELS_SHOWN and all(map(_A_LABEL.fullmatch, labels))
        return labels if are_labels else []


def _sample(entries: list[Entry]) -> list[Entry]:
    """Draw at random, since many files are sorted by their label or their split."""
    places = random.Random(0).sample(range(len(entries)), min(len(entries), ROWS_TRIED))
    return [entries[at] for at in sorted(places)]


def _asks(name: str) -> bool | None:
    """Whether a label, or the name of a column of yes and no, says that a question is due."""
    name = as_heading(name)
    if _SAYS_CLEAR.search(name):
        return bool(_DENIES.search(name))
    if _SAYS_ASK.search(name):
        return not _DENIES.search(name)
    return False if name == "none" else None


def _when(layout: Layout, path: str, labels: list[str]) -> Layout:
    """Add the labels that call for a question, if their words leave no doubt."""
    if layout.ambiguous_when:
        return layout
    if all(yes_or_no(label) is not None for label in labels):
        due = ["no"] if _asks(path.rpartition(".")[2]) is False else []
    else:
        asks = {label: _asks(label) for label in labels}
        known = set(asks.values()) - {None}
        # Labels that say neither are the opposite of those that do, if all of those agree.
        if known == {False}:
            due = [label for label in labels if asks[label] is None]
        elif known == {True} or None not in asks.values():
            due = [label for label in labels if asks[label]]
        else:
            due = []
    return layout.model_copy(update={"ambiguous_when": due})


def _is_a_list_as_text(cell: Any) -> bool:
    if isinstance(cell, str) and cell.startswith("["):
        with suppress(ValueError):
            return isinstance(decoded(cell), list)
    return False


def _with(layout: Layout, **columns: str) -> Layout:
    return layout.model_copy(update={"columns": layout.columns | columns})


def _options(given: Layout, changed: Layout) -> str:
    """The options that one layout adds to another, as a shell would take them."""
    words = []
    for name in changed.columns:
        if changed.as_typed(name) != given.as_typed(name):
            words += ["--column", f"{name}={changed.as_typed(name)[0]}"]
    if not given.ambiguous_when:
        for label in changed.ambiguous_when:
            words += ["--ambiguous-when", str(label)]
    if changed.all_ambiguous and not given.all_ambiguous:
        words.append("--all-ambiguous")
    return shlex.join(words)
