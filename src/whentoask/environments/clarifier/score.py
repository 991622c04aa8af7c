"""From gains and episodes to outcomes: one row for each held-out question, and for each episode."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.environments.clarifier.facts import missing_topics
from whentoask.environments.clarifier.prompts import BRUSH_OFF, is_valid
from whentoask.environments.clarifier.records import Context, EpisodeLog, Gain, TaskFacts
from whentoask.environments.clarifier.scripted import unsaid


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


class Played(Arm):
    episodes: list[Path]  # several, where agents are pooled


def score(
    workspace: Workspace, probed: list[Probed], played: list[Played], tasks: Path | None
) -> Statistics:
    outcomes = [outcome for probing in probed for outcome in _of_contexts(probing)]
    facts = (
        {(task.domain, task.task): task for task in read_records(tasks, TaskFacts)} if tasks else {}
    )
    floors: dict[str, Played] = {}
    for run in played:
        floors.setdefault(run.model, run)
        for agent, file in enumerate(run.episodes):
            outcomes += _of_episodes(run, list(read_records(file, EpisodeLog)), facts, agent)
    for run in floors.values():
        idle = [_doing_nothing(log, facts) for log in read_records(run.episodes[0], EpisodeLog)]
        outcomes += _of_episodes(run.but(method="do_nothing", variant=""), idle, facts)
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return {"outcomes": len(outcomes)}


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
