"""Predictions as other tools write them: Inspect's logs, lm-eval's samples and OpenAI's batches."""

import json
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError, shortened
from whentoask.core.text.replies import object_in, read_reply
from whentoask.data.rows import Entry, decoded, look_up, numbered, read_entries
from whentoask.data.sheets import check_size, check_unpacked
from whentoask.models.interface import Completion
from whentoask.models.served.responses import FILTER, Choice

Row = dict[str, Any]

# Inspect's reasons for the end of a reply, and those of OpenAI's Responses API, as a chat's.
ENDINGS = dict.fromkeys(["max_tokens", "model_length", "max_output_tokens"], "length")
ENDINGS[FILTER] = FILTER
PARTS = ("text", "output_text", "refusal", "reasoning", "thinking", "message")
OF_A_SAMPLE = ("id", "epoch", "output", "messages", "error")  # and not its many events

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile


class RequestFailedError(ValueError):
    """The tool got no reply for an item, which is then missing and not wrong."""

    def __init__(self, item: Any, error: Any) -> None:
        super().__init__(look_up(error, "message") or error)
        self.item = str(item)


def entries_of(path: Path, columns: Collection[str]) -> Iterator[Entry]:
    if path.suffix.lower() == ".eval":
        entries = numbered(_samples_in_archive(path), path)
    else:
        entries = read_entries(path, ["id"], columns)
    first_filter = None
    for entry in entries:
        if "resps" in entry.values:  # lm-eval writes each sample again for each filter
            first_filter = first_filter or entry.values.get("filter")
            if entry.values.get("filter") != first_filter:
                continue
        yield entry


def rows_in(values: Row) -> Iterator[Row]:
    """Yield the predictions that an entry holds, with our columns."""
    if "custom_id" in values and {"response", "error"} & values.keys():
        yield _of_batch(values)
    elif "doc_id" in values and "resps" in values:
        yield from _of_lm_eval(values)
    elif (
        "epoch" in values
        and isinstance(output := values.get("output"), dict)
        and "choices" in output
    ):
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


def _of_message(message: Row, ending: Any = None) -> Completion:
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


def _asked_by_a_tool(message: Row) -> str | None:
    """Return the question in a call of a tool such as `ask_user`, as a reply in JSON."""
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        # OpenAI has an object under `function`, and Inspect just the name.
        name = look_up(call, "function.name") or look_up(call, "function")
        if re.search(r"(?<![a-z])ask|clarif", str(name).lower()):
            given = look_up(call, "function.arguments") or look_up(call, "arguments")
            given = object_in(given)[0] if isinstance(given, str) else given
            return json.dumps({"name": "ask", "arguments": given}, ensure_ascii=False)
    return None


def _of_batch(line: Row) -> Row:
    error = line.get("error") or look_up(line, "response.body.error")
    status = look_up(line, "response.status_code")
    if error or not str(status or 200).startswith("200"):
        raise RequestFailedError(line["custom_id"], error or f"status {status}")
    return {"id": line["custom_id"], "output": look_up(line, "response.body")}


def _of_lm_eval(sample: Row) -> Iterator[Row]:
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


def _of_inspect(sample: Row) -> Row:
    """Each epoch is a seed. A sample that asks and then goes on has its final answer too."""
    if (error := sample.get("error")) or not sample["output"].get("choices"):
        raise RequestFailedError(sample.get("id"), error or "the sample has no output")
    row = {
        "id": sample.get("id"),
        "seed": int(str(sample["epoch"])) - 1,
        "output": sample["output"],
    }
    messages = sample.get("messages")
    own = [
        message
        for message in (messages if isinstance(messages, list) else ())
        if look_up(message, "source") == "generate" and look_up(message, "role") == "assistant"
    ]
    if len(own) > 1 and read_reply(reply_in(own[0]).text).asks:
        return row | {"output": own[0], "answer": sample["output"]}
    return row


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
