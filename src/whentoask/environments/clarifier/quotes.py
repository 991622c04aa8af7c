"""Example questions and a failed episode. They quote the benchmark, so they need a run's files."""

import textwrap
from collections import Counter
from pathlib import Path

import pandas as pd

from whentoask.core.files import read_records
from whentoask.environments.clarifier import prompts
from whentoask.environments.clarifier.records import (
    PROBES,
    SCRIPTS,
    Asked,
    Context,
    EpisodeLog,
    Gain,
)
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found

SHOWN, LONGEST_LINE = 8, 240


def chats(found: Found) -> dict[str, Chat]:
    return _of_contexts(found) if found.dataset == "contexts" else _of_episodes(found)


def _of_contexts(found: Found) -> dict[str, Chat]:
    arm = (
        found.arm.method
        if found.arm.method in PROBES + SCRIPTS
        else f"{found.arm.method} {found.arm.seed}"
    )
    gains = [gain for gain in found.read("gains.jsonl", Gain) if gain.arm == arm]
    contexts = (
        {context.id: context for context in read_records(found.inputs["contexts"], Context)}
        if gains
        else {}
    )
    return {
        item: [
            *prompts.clarifier(contexts[gain.asked.context].dialogue),
            say("assistant", gain.asked.said),
            *(say("user", answer) for answer in filter(None, [gain.asked.answer])),
            say("goal", contexts[gain.asked.context].goal),
            say("gain", f"{gain.gain:.3f}"),
        ]
        for gain in gains
        if (item := f"{gain.asked.context}:{gain.asked.sample}") in found.asked
    }


def _of_episodes(found: Found) -> dict[str, Chat]:
    """Return the episodes' chats. Of pooled agents, only the first is shown."""
    return {
        item: [say("goal", log.instruction), *log.messages]
        for log in found.read("episodes.jsonl", EpisodeLog)
        if (item := f"{log.domain}:{log.task}:{log.trial}:0") in found.asked
    }


def commonest_questions(file: Path | None) -> pd.DataFrame:
    asked = read_records(file, Asked) if file else ()
    counts = Counter(
        question.question or ("(silence)" if question.valid else "(unreadable)")
        for question in asked
    )
    lines = [(str(count), _short(question)) for question, count in counts.most_common(SHOWN)]
    return pd.DataFrame(lines, columns=["Times", "Question"])


def failed_episode(file: Path | None) -> pd.DataFrame:
    """The end of the first that failed although the clarifier had asked."""
    logs = read_records(file, EpisodeLog) if file else ()
    messages = next((log.messages for log in logs if log.questions and not log.reward), [])
    lines = [
        (
            message["role"],
            _short(
                message["content"] or str(message.get("tool_calls", [{}])[0].get("function", ""))
            ),
        )
        for message in messages[-SHOWN:]
    ]
    return pd.DataFrame(lines, columns=["Role", "Text"])


def _short(text: str) -> str:
    return textwrap.shorten(text, LONGEST_LINE)
