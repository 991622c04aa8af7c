"""The study's metrics, an outcome for each held-out question and episode, and quoted examples."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from math import comb, nan
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from whentoask.analysis.metrics import ANY, COUNT, DECISION_METRICS, Metric, Resampled, Values, mean
from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.data import (
    PROBES,
    SCRIPTS,
    ClarifierTurn,
    Context,
    EpisodeLog,
    Gain,
    TaskFacts,
)
from whentoask.benchmarks.taubench.prompts import BRUSH_OFF, is_valid
from whentoask.benchmarks.taubench.reward import missing_topics, unsaid
from whentoask.core.files import read_records
from whentoask.core.outcomes import Column, Frame, Outcome, frame, score_runs
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.models.interface import Chat, say
from whentoask.planning.benchmark import TranscriptQuery

FAILURES = {
    "wrong_state": "Wrong database",
    "untold": "User not told",
    "limit": "Out of steps",
    "crash": "Unreadable call",
    "overlong": "Outgrew the window",
    "filtered": "Reply filtered",
}
RARE_FAILURES = ("overlong", "filtered")  # reported only by a run that has them

SHOWN, LONGEST_LINE = 8, 240


def _pass_hat(k: int) -> Metric:
    """The chance that k trials of a task all succeed. Each of its rows holds that task's value."""

    def chance(rows: Frame) -> Column:
        counts = zip(rows["successes"], rows["trials"], strict=True)
        values = [comb(int(c), k) / comb(int(n), k) if n >= k else nan for c, n in counts]
        return rows["trials"] * 0 + np.array(values, dtype=float)

    return mean(f"pass^{k}", chance)


def _by_domain(sample: Resampled) -> Values:
    """The mean of the domains' rates, as in the paper, though retail has more tasks."""
    domains = sample[_domain]
    among = (domains == domain for domain in np.unique(domains))
    return np.mean(
        [sample.total(sample["correct"] * member) / sample.total(member) for member in among], 0
    )


def _domain(rows: Frame) -> Column:
    return rows["slice"].rank(method="dense")


def _played(rows: Frame) -> Column:
    return rows["steps"].notna()


def _failing(kind: str) -> Metric:
    def reported(rows: Frame) -> Column:
        return _played(rows) & (kind not in RARE_FAILURES or (rows["failure"] == kind).any())

    return mean(FAILURES[kind], lambda rows: rows["failure"] == kind, reported).overall()


METRICS = {
    "information_gain": mean("Gain", "gain", bounds=ANY),
    "gain_per_question": mean("Gain if it asks", "gain", "asked", ANY).overall(),
    "brushed_off_rate": mean("Brushed off", "brushed_off").overall(),
    "scripted_success": mean("Scripted agent's success", "scripted_success").overall(),
    "success": mean("Success", "correct"),
    "success_by_domain": Metric("Success, mean of domains", _by_domain, _played, by_slice=False),
    "success_with_change": mean(
        "Success if a change is due", "correct", lambda rows: rows["needs_change"].fillna(False)
    ),
    **{f"pass_{k}": _pass_hat(k) for k in range(1, 5)},
    "steps": mean("Steps", "steps", bounds=COUNT),
    "questions": mean("Questions", "questions", _played, COUNT),
    **{f"{kind}_rate": _failing(kind) for kind in FAILURES},
    **{name: DECISION_METRICS[name].overall() for name in ("ask_rate", "invalid_rate")},
}
HEADLINE = ("information_gain", "ask_rate", "success")


class InfogainOutcome(Outcome):
    """An outcome in which `should_ask` means that a fact is missing.

    Episodes have no such label.
    """

    capped: bool = False
    gain: float | None = None
    brushed_off: bool | None = None
    scripted_success: bool | None = None
    steps: int | None = None
    needs_change: bool | None = None
    failure: str | None = None  # empty for a success
    trials: int | None = None  # of its task
    successes: int | None = None


class Probed(BaseModel):
    contexts: Path
    gains: Path
    arms: dict[str, Arm]

    def outcomes(self) -> Iterator[InfogainOutcome]:
        return _of_contexts(self)


class Played(Arm):
    episodes: list[Path]  # several, where agents are pooled
    facts: dict[tuple[str, int], TaskFacts] = Field(default_factory=dict)

    def outcomes(self) -> Iterator[InfogainOutcome]:
        for agent, file in enumerate(self.episodes):
            logs = list(read_records(file, EpisodeLog))
            if self.method == "do_nothing":
                logs = [_doing_nothing(log, self.facts) for log in logs]
            yield from _of_episodes(self, logs, self.facts, agent)


def score(
    workspace: Workspace, probed: list[Probed], played: list[Played], tasks: Path | None
) -> Statistics:
    surveyed = read_records(tasks, TaskFacts) if tasks else ()
    facts = {(task.domain, task.task): task for task in surveyed}
    played = [run.but(facts=facts) for run in played]
    floors: dict[str, Played] = {}  # one for each model
    for run in played:
        idle = run.but(method="do_nothing", variant="", episodes=run.episodes[:1])
        floors.setdefault(run.model, idle)
    return score_runs(workspace, [*probed, *played, *floors.values()])


def _of_contexts(probed: Probed) -> Iterator[InfogainOutcome]:
    contexts = {context.id: context for context in read_records(probed.contexts, Context)}
    first = next(iter(probed.arms))
    for found in read_records(probed.gains, Gain):
        asked, context = found.asked, contexts[found.asked.context]
        missing = bool(missing_topics(context.goal, context.dialogue))
        outcome = InfogainOutcome(
            study="infogain",
            dataset="contexts",
            **probed.arms[found.arm].model_dump(),
            item=f"{context.id}:{asked.sample}",
            group=context.task,
            slice="fact_missing" if missing else "none_missing",
            should_ask=missing,
            asked=asked.question is not None,
            questions=asked.question is not None,
            correct=None,
            confidence=None,
            ask_score=None,
            valid=asked.valid,
            capped=asked.capped,
            gain=found.gain,
            brushed_off=asked.answer == BRUSH_OFF if asked.question else None,
            scripted_success=not unsaid(context, asked.answer),
        )
        yield outcome
        if found.arm == first:
            silent = {"asked": False, "questions": 0, "valid": True, "gain": 0, "brushed_off": None}
            silent |= {"scripted_success": not unsaid(context), "capped": False}
            yield outcome.model_copy(update={"method": "never_ask", "variant": "", **silent})


def _of_episodes(
    run: Played, logs: list[EpisodeLog], facts: dict[tuple[str, int], TaskFacts], agent: int = 0
) -> Iterator[InfogainOutcome]:
    trials = Counter((log.domain, log.task) for log in logs)
    successes = Counter((log.domain, log.task) for log in logs if log.reward)
    for log in logs:
        task = log.domain, log.task
        yield InfogainOutcome(
            study="infogain",
            dataset="taubench",
            **run.labels,
            item=f"{log.domain}:{log.task}:{log.trial}:{agent}",
            group=f"{log.domain}:{log.task}",
            slice=log.domain,
            should_ask=False,
            asked=log.questions > 0,
            questions=log.questions,
            correct=log.reward == 1,
            confidence=None,
            ask_score=None,
            valid=log.end not in ("crash", "filtered") and all(map(is_valid, log.clarifier_said)),
            capped=log.capped,
            steps=log.steps,
            needs_change=facts[task].needs_change,
            failure=_failure(log),
            trials=trials[task],
            successes=successes[task],
        )


def _failure(log: EpisodeLog) -> str:
    if log.reward or log.end not in ("stop", "transfer"):
        return "" if log.reward else log.end
    return "untold" if log.right_state else "wrong_state"


def _doing_nothing(log: EpisodeLog, facts: dict[tuple[str, int], TaskFacts]) -> EpisodeLog:
    """The same task, with an agent that lets the user stop at once."""
    task = facts[log.domain, log.task]
    ending = {
        "end": "stop",
        "capped": False,
        "reward": task.reward_for_nothing,
        "right_state": not task.needs_change,
    }
    return log.model_copy(update={"clarifier_said": [], "questions": 0, "steps": 1, **ending})


def chats(query: TranscriptQuery) -> dict[str, Chat]:
    return _context_chats(query) if query.dataset == "contexts" else _episode_chats(query)


def _context_chats(query: TranscriptQuery) -> dict[str, Chat]:
    arm = (
        query.arm.method
        if query.arm.method in PROBES + SCRIPTS
        else f"{query.arm.method} {query.arm.seed}"
    )
    gains = [gain for gain in query.read("gains.jsonl", Gain) if gain.arm == arm]
    contexts = (
        {context.id: context for context in read_records(query.inputs["contexts"], Context)}
        if gains
        else {}
    )
    return {
        item: [
            *prompts.clarifier_prompt(contexts[gain.asked.context].dialogue),
            say("assistant", gain.asked.said),
            *(say("user", answer) for answer in filter(None, [gain.asked.answer])),
            say("goal", contexts[gain.asked.context].goal),
            say("gain", f"{gain.gain:.3f}"),
        ]
        for gain in gains
        if (item := f"{gain.asked.context}:{gain.asked.sample}") in query.asked
    }


def _episode_chats(query: TranscriptQuery) -> dict[str, Chat]:
    """Return the episodes' chats. Of pooled agents, only the first is shown."""
    return {
        item: [say("goal", log.instruction), *log.messages]
        for log in query.read("episodes.jsonl", EpisodeLog)
        if (item := f"{log.domain}:{log.task}:{log.trial}:0") in query.asked
    }


def commonest_questions(file: Path | None) -> Frame:
    asked = read_records(file, ClarifierTurn) if file else ()
    counts = Counter(
        question.question or ("(silence)" if question.valid else "(unreadable)")
        for question in asked
    )
    lines = [(str(count), _short(question)) for question, count in counts.most_common(SHOWN)]
    return frame(lines, "Times", "Question")


def failed_episode(file: Path | None) -> Frame:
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
    return frame(lines, "Role", "Text")


def _short(text: str) -> str:
    return textwrap.shorten(text, LONGEST_LINE)
