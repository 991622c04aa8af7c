"""The study's metrics, an outcome for each held-out question and episode, and quoted examples."""

from collections import Counter
from collections.abc import Iterator
from math import comb, nan
from pathlib import Path
from textwrap import shorten

import numpy as np
from pydantic import BaseModel, Field

from whentoask.analysis.draws import Values
from whentoask.analysis.metrics import ANY, COUNT, DECISION_METRICS, Metric, Resampled, mean
from whentoask.benchmarks.taubench import reward
from whentoask.benchmarks.taubench.data import (
    PROBES,
    SCRIPTS,
    ClarifierTurn,
    DialogueContext,
    EpisodeLog,
    Gain,
    TaskFacts,
)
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
    """An outcome in which `should_ask` means that a fact is missing. No episode has that label."""

    study: str = "infogain"
    confidence: float | None = None
    ask_score: float | None = None
    capped: bool = False
    gain: float | None = None
    brushed_off: bool | None = None
    scripted_success: bool | None = None
    steps: int | None = None
    needs_change: bool | None = None
    failure: str | None = None  # empty for a success
    trials: int | None = None  # of its task
    successes: int | None = None


class ContextRun(BaseModel):
    """The gains of a clarifier, or of the probes and scripts, in the held-out contexts."""

    contexts: Path
    gains: Path
    arms: dict[str, Arm]
    silences: int = 0  # how many samples of each context `never_ask` gets

    def outcomes(self) -> Iterator[InfogainOutcome]:
        contexts = _by_id(self.contexts)
        for gain in read_records(self.gains, Gain):
            turn, context = gain.asked, contexts[gain.asked.context]
            missing = reward.lacks_a_fact(context)
            outcome = InfogainOutcome(
                dataset="contexts",
                **self.arms[gain.arm].labels,
                item=f"{context.id}:{turn.sample}",
                group=context.task,
                slice="fact_missing" if missing else "none_missing",
                should_ask=missing,
                asked=turn.question is not None,
                questions=turn.question is not None,
                correct=None,
                valid=turn.valid,
                capped=turn.capped,
                gain=gain.gain,
                brushed_off=turn.answer == reward.BRUSH_OFF if turn.question else None,
                scripted_success=not reward.unsaid(context, turn.answer),
            )
            yield outcome
            for sample in range(self.silences if gain.arm == SCRIPTS[0] else 0):
                silent: dict[str, object] = {
                    "asked": False,
                    "questions": 0,
                    "gain": 0,
                    "brushed_off": None,
                }
                succeeds = not reward.unsaid(context)
                silent |= {"valid": True, "capped": False, "scripted_success": succeeds}
                silent["item"] = f"{context.id}:{sample}"
                yield outcome.model_copy(update={"method": "never_ask", "variant": "", **silent})


class EpisodeRun(Arm):
    """One arm's episodes."""

    episodes: list[Path]  # several, where agents are pooled
    facts: dict[tuple[str, int], TaskFacts] = Field(default_factory=dict)

    def outcomes(self) -> Iterator[InfogainOutcome]:
        for agent, file in enumerate(self.episodes):
            logs = list(read_records(file, EpisodeLog))
            if self.method == "do_nothing":
                logs = list(map(self._doing_nothing, logs))
            trials = Counter((log.domain, log.task) for log in logs)
            successes = Counter((log.domain, log.task) for log in logs if log.reward)
            for log in logs:
                task = log.domain, log.task
                readable = all(map(reward.is_valid, log.clarifier_said))
                yield InfogainOutcome(
                    dataset="taubench",
                    **self.labels,
                    item=f"{log.domain}:{log.task}:{log.trial}:{agent}",
                    group=f"{log.domain}:{log.task}",
                    slice=log.domain,
                    should_ask=False,
                    asked=log.questions > 0,
                    questions=log.questions,
                    correct=log.reward == 1,
                    valid=readable and log.end not in ("crash", "filtered"),
                    capped=log.capped,
                    steps=log.steps,
                    needs_change=self.facts[task].needs_change,
                    failure="" if log.reward else _failure(log),
                    trials=trials[task],
                    successes=successes[task],
                )

    def _doing_nothing(self, log: EpisodeLog) -> EpisodeLog:
        """Return the same task's log, had the agent let the user stop at once."""
        task = self.facts[log.domain, log.task]
        idle = {"clarifier_said": [], "questions": 0, "steps": 1, "end": "stop", "capped": False}
        result = {"reward": task.reward_for_nothing, "right_state": not task.needs_change}
        return log.model_copy(update={**idle, **result})


def score(
    workspace: Workspace, probed: list[ContextRun], played: list[EpisodeRun], tasks: Path | None
) -> Statistics:
    surveyed = read_records(tasks, TaskFacts) if tasks else ()
    facts = {(task.domain, task.task): task for task in surveyed}
    played = [run.but(facts=facts) for run in played]
    floors: dict[str, EpisodeRun] = {}  # one for each model
    for run in played:
        idle = run.but(method="do_nothing", variant="", seed=0, episodes=run.episodes[:1])
        floors.setdefault(run.model, idle)
    return score_runs(workspace, [*probed, *played, *floors.values()])


def name_in_gains(arm: Arm) -> str:
    """Return the `arm` of this arm's `Gain` records."""
    return arm.method if arm.method in PROBES + SCRIPTS else f"{arm.method} {arm.seed}"


def _by_id(contexts: Path) -> dict[str, DialogueContext]:
    return {context.id: context for context in read_records(contexts, DialogueContext)}


def _failure(log: EpisodeLog) -> str:
    if log.end not in ("stop", "transfer"):
        return log.end
    return "untold" if log.right_state else "wrong_state"


# What `whentoask show` and the report quote.


def chats(query: TranscriptQuery) -> dict[str, Chat]:
    return _context_chats(query) if query.dataset == "contexts" else _episode_chats(query)


def _context_chats(query: TranscriptQuery) -> dict[str, Chat]:
    arm = name_in_gains(query.arm)
    gains = [gain for gain in query.read("gains.jsonl", Gain) if gain.arm == arm]
    contexts = _by_id(query.inputs["contexts"]) if gains else {}
    return {
        item: [
            *reward.clarifier_prompt(contexts[gain.asked.context].dialogue),
            say("assistant", gain.asked.said),
            *([say("user", gain.asked.answer)] if gain.asked.answer else []),
            say("goal", contexts[gain.asked.context].goal),
            *([] if gain.gain is None else [say("gain", f"{gain.gain:.3f}")]),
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
    turns = read_records(file, ClarifierTurn) if file else ()
    counts = Counter(t.question or ("(silence)" if t.valid else "(unreadable)") for t in turns)
    lines = [(str(n), shorten(question, LONGEST_LINE)) for question, n in counts.most_common(SHOWN)]
    return frame(lines, "Times", "Question")


def failed_episode(file: Path | None) -> Frame:
    """Return the end of the first episode that failed although the clarifier had asked."""
    logs = read_records(file, EpisodeLog) if file else ()
    messages = next((log.messages for log in logs if log.questions and not log.reward), [])
    lines = []
    for message in messages[-SHOWN:]:
        text = message["content"] or str(message.get("tool_calls", [{}])[0].get("function", ""))
        lines.append((message["role"], shorten(text, LONGEST_LINE)))
    return frame(lines, "Role", "Text")
