"""Read what some other program made of a benchmark's questions.

The file has the columns of a `Prediction`, or is an Inspect log, lm-eval's samples or the output of
an OpenAI batch.
"""

import json
import math
import re
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from whentoask.core.errors import UserError, listing, shortened
from whentoask.core.text.replies import object_in, read_reply
from whentoask.core.text.verdicts import yes_or_no
from whentoask.data.rows import Entry, decoded, look_up, numbered, read_entries
from whentoask.data.sheets import check_size, check_unpacked
from whentoask.models.checks import FIRST_REPLIES
from whentoask.models.interface import Completion
from whentoask.models.served.responses import FILTER, Choice

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

IDS_SHOWN = 5
MOST_SEEDS = 100
REPLIES = ("output", "question", "answer", "self_contained")  # the columns that a model writes

JsonObject = dict[str, Any]
Source = Path | Iterable[Mapping[str, Any]]  # a file, or its rows
_LIST_AS_TEXT = re.compile(r"""\[\s*(["'].*)?\]""", re.DOTALL)

# Inspect's reasons for the end of a reply, and those of OpenAI's Responses API, as a chat's.
ENDINGS = dict.fromkeys(["max_tokens", "model_length", "max_output_tokens"], "length")
ENDINGS[FILTER] = FILTER
PARTS = ("text", "output_text", "refusal", "reasoning", "thinking", "message")
OF_A_SAMPLE = ("id", "epoch", "output", "messages", "error")  # and not its many events


class Prediction(BaseModel, allow_inf_nan=False):
    """What a model did on one item. The fields are the columns of a file of predictions."""

    id: str
    output: str | None = None  # the first turn, as the model wrote it
    asked: bool | None = None
    question: str | None = None
    answer: str | None = None  # the final one
    self_contained: str | None = None  # the answer to PACIFIC's control
    confidence: float | None = Field(None, ge=0, le=1)
    ask_score: float | None = None
    capped: bool = False
    seed: int = Field(0, ge=0)

    @property
    def logprobs(self) -> list[float] | None:
        """The token log-probabilities that stand for this prediction's confidence."""
        return None if self.confidence is None else [math.log(self.confidence or 1e-300)]

    @property
    def overrules_its_output(self) -> bool:
        """Whether the output answers at once, and `answer` says something else."""
        if self.output is None or self.answer is None or self.asked:
            return False
        reply = read_reply(self.output)
        return not reply.asks and reply.body != read_reply(self.answer).body

    @field_validator("asked", "capped", mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any) -> Any:
        return given if (truth := yes_or_no(str(given))) is None else truth

    @field_validator("confidence", "ask_score", mode="before")
    @classmethod
    def _with_a_decimal_comma(cls, given: Any) -> Any:
        return given.replace(",", ".") if isinstance(given, str) else given

    @model_validator(mode="after")
    def _says_what_it_did(self) -> Self:
        if self.output is None and self.asked is None:
            raise ValueError("it needs an `output`, or `asked`")
        return self


BySeed = dict[int, dict[str, Prediction]]


def read_predictions(source: Source, ids: Collection[str], partial: bool) -> BySeed:
    """Return each seed's predictions by id. Unless it is `partial`, each must have all `ids`."""
    by_seed, path = _read(source, ids, partial), _named(source)
    if len({frozenset(own) for own in by_seed.values()}) > 1:
        raise UserError(f"The seeds of {path} have different ids, so they cannot be averaged.")
    return by_seed


def with_answers(
    first: BySeed, source: Source, due: Mapping[int, Collection[str]], partial: bool
) -> BySeed:
    """Add a second file's replies, for the items on which each seed asked and was answered.

    If it is `partial`, an item without such a reply is left out.
    """
    ids, path = {name for names in due.values() for name in names}, _named(source)
    later = _read(source, ids, partial, is_second=True)
    if len(first) == len(later) == 1:  # so the second file need not name the seed
        later = dict(zip(first, later.values(), strict=True))
    missing = {name for seed in first for name in due[seed] if name not in later.get(seed, ())}
    if missing and not partial:
        shown = ", ".join(sorted(missing)[:IDS_SHOWN])
        raise UserError(
            f"{path} has no reply for {len(missing):,} items that asked, with their `seed`, such "
            f"as {shown}. --partial scores the rest."
        )

    def completed(seed: int, begun: Prediction) -> Prediction:
        if begun.id not in due[seed]:
            return begun
        second = later[seed][begun.id]
        return begun.model_copy(
            update={"answer": second.output, "capped": begun.capped or second.capped}
        )

    return {
        seed: {name: completed(seed, one) for name, one in own.items() if name not in missing}
        for seed, own in first.items()
    }


def _named(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "The table of predictions"


def _read(source: Source, ids: Collection[str], partial: bool, is_second: bool = False) -> BySeed:
    by_seed: dict[int, list[Prediction]] = {}
    problems, failed, path = [], set(), _named(source)
    for entry in _entries_of(source, Prediction.model_fields):
        try:
            if entry.problem:
                raise ValueError(entry.problem)
            defaults = {"output": entry.values.get("answer")} if is_second else {}
            for row in map(_prediction, _rows_in(defaults | entry.values)):
                by_seed.setdefault(row.seed, []).append(row)
        except RequestFailedError as error:
            failed.add(error.item)
            if not partial:
                problem = f"it got no reply (--partial scores the rest): {error}"
                problems.append(f"{entry.place}: {problem}")
        except ValueError as error:
            problems.append(f"{entry.place}: {_first(error)}")
        if len(by_seed) > MOST_SEEDS:
            raise UserError(
                f"{path} has over {MOST_SEEDS} seeds. A `seed` names a whole run, so leave that "
                "column out if each item has its own."
            )
    if not problems:
        for seed, own in by_seed.items():
            named = f"With seed {seed}, " if len(by_seed) > 1 else ""
            problems += [named + fault for fault in _faults(own, ids, partial or is_second)]
    if problems or not by_seed:
        raise listing(f"{path} cannot be scored:", problems or ["it has no replies"])
    _refuse_if_blank(path, [row for own in by_seed.values() for row in own])
    return {
        seed: {row.id: row for row in own if row.id not in failed} for seed, own in by_seed.items()
    }


def _prediction(row: JsonObject) -> Prediction:
    if _has_the_right_answers(row):
        row = row | {"answer": None}
    # An empty output is the model's completion. Any other empty cell says nothing.
    kept = {"output"} if row.get("asked") in (None, "") else set()
    values: dict[str, Any] = {}
    for name in Prediction.model_fields:
        if (cell := row.get(name)) is not None and (cell != "" or name in kept):
            values[name] = cell if name in REPLIES else str(cell)
    for name in REPLIES:
        if name in values:
            reply = reply_in(values[name], name)
            values |= {name: reply.text} | ({} if reply.finished else {"capped": True})
    prediction = Prediction.model_validate(values)
    if "ambiguous" in row and _may_keep_a_data_file_s_answer(row, prediction):
        raise ValueError(
            "it has a data file's `ambiguous`, so its `answer` may be the right one, and would be "
            "scored as yours. Leave out `answer`, or else `ambiguous`"
        )
    return prediction


def _may_keep_a_data_file_s_answer(row: JsonObject, prediction: Prediction) -> bool:
    """A row of `items` has `messages`, and its right answers are a list, which is never scored."""
    if prediction.answer is None:
        return False
    answers_at_once = prediction.output is not None and not read_reply(prediction.output).asks
    return prediction.overrules_its_output or not (answers_at_once or "messages" in row)


def _has_the_right_answers(row: JsonObject) -> bool:
    """Whether it began as a labelled row of `items`, and still has that row's list of answers."""
    answer = row.get("answer")
    is_a_list = isinstance(answer, list) or _LIST_AS_TEXT.fullmatch(str(answer))
    return bool(is_a_list) and not {"ambiguous", "split", "messages", "context"}.isdisjoint(row)


def _refuse_if_blank(path: str, rows: list[Prediction]) -> None:
    is_silent = (row.asked is None and not read_reply(row.output or "").body for row in rows)
    if len(rows) >= FIRST_REPLIES and all(is_silent) and not any(row.answer for row in rows):
        raise UserError(
            f"None of the {len(rows):,} replies in {path} can be read, so nothing is scored. The "
            f"first is {(rows[0].output or '')[:200]!r}. A reply is empty if the model ran out of "
            "tokens while it reasoned, or if the server put it all in the reasoning."
        )


def _faults(rows: list[Prediction], ids: Collection[str], partial: bool) -> Iterator[str]:
    counts = Counter(row.id for row in rows)
    missing = [] if partial else [name for name in ids if name not in counts]
    kinds = {
        "unknown, so check --benchmark and --scale": [name for name in counts if name not in ids],
        "repeated": [name for name, count in counts.items() if count > 1],
        "missing (--partial scores the rest)": missing,
    }
    for kind, names in kinds.items():
        if names:
            shown = ", ".join(name[:60] for name in names[:IDS_SHOWN])
            subject = "id is" if len(names) == 1 else "ids are"
            more = ", ..." if len(names) > IDS_SHOWN else ""
            yield f"{len(names):,} {subject} {kind}: {shown}{more}"


def _first(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    place = "".join(f"`{name}`: " for name in problem["loc"])
    return place + problem["msg"].removeprefix("Value error, ")


class RequestFailedError(ValueError):
    """The tool got no reply for an item, which is then missing and not wrong."""

    def __init__(self, item: Any, error: Any) -> None:
        super().__init__(look_up(error, "message") or error)
        self.item = str(item)


def _entries_of(source: Source, columns: Collection[str]) -> Iterator[Entry]:
    if not isinstance(source, Path):
        entries = numbered(source, _named(source))
    elif source.suffix.lower() == ".eval":
        entries = numbered(_samples_in_archive(source), source)
    else:
        entries = read_entries(source, ["id"], columns)
    first_filter = None
    for entry in entries:
        if "resps" in entry.values:  # lm-eval writes each sample again for each filter
            first_filter = first_filter or entry.values.get("filter")
            if entry.values.get("filter") != first_filter:
                continue
        yield entry


def _rows_in(values: JsonObject) -> Iterator[JsonObject]:
    """Yield the predictions that an entry holds, with our columns."""
    output = values.get("output")
    if "custom_id" in values and {"response", "error"} & values.keys():
        yield _of_batch(values)
    elif "doc_id" in values and "resps" in values:
        yield from _of_lm_eval(values)
    elif "epoch" in values and isinstance(output, dict) and "choices" in output:
        yield _of_inspect(values)
    else:
        yield values


def reply_in(value: Any, column: str = "output") -> Completion:
    """Return the one reply in a text, a message, a chat, a response, or a list of one of those."""
    while isinstance(value, list) and len(value) == 1 and not _are_parts(value):
        value = value[0]
    if isinstance(value, str | int | float):
        return Completion(text=str(value), finished=True)
    if _are_parts(value):
        return _of_message({"content": value})
    if isinstance(value, list) and value and look_up(value[-1], "role") == "assistant":
        *earlier, last = (_of_message(one) for one in value if look_up(one, "role") == "assistant")
        if column == "output" and earlier and read_reply(earlier[-1].text).asks:
            raise ValueError(
                "`output` has a question and what followed it. Give the question alone, and the "
                "last turn as `answer`"
            )
        return last
    if isinstance(value, dict):
        if isinstance(choices := value.get("choices"), list) and len(choices) == 1:
            return _of_choice(choices[0])
        if "finish_reason" in value or isinstance(value.get("message"), dict):
            return _of_choice(value)
        if _are_parts(value.get("output")):
            ending = look_up(value, "incomplete_details.reason")
            return _of_message({"content": value["output"]}, ending)
        if value.get("role") == "assistant":
            return _of_message(value, value.get("stop_reason"))
        if "generated_text" in value:
            return reply_in(value["generated_text"], column)
        if read_reply(text := json.dumps(value, ensure_ascii=False)).body:
            return Completion(text=text, finished=True)
    given = shortened(json.dumps(value, default=str), 80)
    raise ValueError(f"`{column}` must be text, or hold one reply, and it is {given}")


def _are_parts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and look_up(value[0], "type") in PARTS


def _of_message(message: JsonObject, ending: Any = None) -> Completion:
    content = message.get("content")
    if isinstance(content, list):
        message = message | {"content": [inner for part in content for inner in _within(part)]}
    return _of_choice({"message": message, "stop_reason": ending})


def _within(part: Any) -> list:
    """The Responses API keeps a message's parts one level further down."""
    inner = look_up(part, "content")
    return inner if look_up(part, "type") == "message" and isinstance(inner, list) else [part]


def _of_choice(choice: Any) -> Completion:
    """Read it just as if an endpoint had sent it."""
    if not isinstance(choice, dict):
        raise ValueError("it has a reply of the wrong shape")
    ending = choice.get("finish_reason") or ENDINGS.get(str(choice.get("stop_reason")), "stop")
    message = choice.get("message")
    if isinstance(message, dict):
        content = _asked_by_a_tool(message) or message.get("content")
        message = {"content": content, "refusal": message.get("refusal")}
    sent = {"message": message, "text": choice.get("text"), "finish_reason": ending}
    try:
        return Choice.read(sent, of_chat="text" not in choice).completion()
    except ValueError as error:
        raise ValueError(f"it has {error}") from None


def _asked_by_a_tool(message: JsonObject) -> str | None:
    """Return the question in a call of a tool such as `ask_user`, as a reply in JSON."""
    if not isinstance(calls := message.get("tool_calls"), list):
        return None
    for call in calls:
        # OpenAI has an object under `function`, and Inspect just the name.
        name = look_up(call, "function.name") or look_up(call, "function")
        if re.search(r"(?<![a-z])ask|clarif", str(name).lower()):
            given = look_up(call, "function.arguments") or look_up(call, "arguments")
            given = object_in(given)[0] if isinstance(given, str) else given
            return json.dumps({"name": "ask", "arguments": given}, ensure_ascii=False)
    return None


def _of_batch(line: JsonObject) -> JsonObject:
    error = line.get("error") or look_up(line, "response.body.error")
    status = look_up(line, "response.status_code")
    if error or not str(status or 200).startswith("200"):
        raise RequestFailedError(line["custom_id"], error or f"status {status}")
    return {"id": line["custom_id"], "output": look_up(line, "response.body")}


def _of_lm_eval(sample: JsonObject) -> Iterator[JsonObject]:
    """Each repeat is a seed. A filter's output is not what the model wrote, so it is not used."""
    name, requests = look_up(sample, "doc.id"), sample["resps"]
    if name is None:
        raise ValueError(
            "its `doc` has no `id`. Run lm-eval on the file that `whentoask items` writes"
        )
    replies = requests[0] if isinstance(requests, list) and len(requests) == 1 else None
    if not (isinstance(replies, list) and all(isinstance(reply, str) for reply in replies)):
        raise ValueError("it has log-likelihoods. The task needs `output_type: generate_until`")
    for seed, reply in enumerate(replies):
        yield {"id": name, "seed": seed, "output": reply}


def _of_inspect(sample: JsonObject) -> JsonObject:
    """Each epoch is a seed. A sample that asks and then goes on has its final answer too."""
    if (error := sample.get("error")) or not sample["output"].get("choices"):
        raise RequestFailedError(sample.get("id"), error or "the sample has no output")
    row = {"id": sample.get("id"), "seed": int(str(sample["epoch"])) - 1}
    messages = sample["messages"] if isinstance(sample.get("messages"), list) else []
    own = [
        message
        for message in messages
        if look_up(message, "source") == "generate" and look_up(message, "role") == "assistant"
    ]
    if len(own) > 1 and read_reply(reply_in(own[0]).text).asks:
        return row | {"output": own[0], "answer": sample["output"]}
    return row | {"output": sample["output"]}


def _samples_in_archive(path: Path) -> Iterator[Any]:
    check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is written again, under the same name.
            members = {one.filename: one for one in archive.infolist()}
            samples = [one for name, one in members.items() if name.startswith("samples/")]
            check_unpacked(path, sum(member.file_size for member in samples))
            for member in samples:
                sample = decoded(archive.read(member).decode())
                yield {name: look_up(sample, name) for name in OF_A_SAMPLE}
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} is not a sound log of Inspect's: {error}") from None
