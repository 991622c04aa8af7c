"""Play τ-bench: many episodes at once, each kept as soon as it ends.

An endpoint that still fails after its retries stops the job. That is never a failed task.
An episode that outgrows a model's window, or whose reply is filtered, fails with that reason.
So does one in which the call to be run is malformed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from whentoask.core.batches import END, keep, kept
from whentoask.core.files import read_records
from whentoask.core.progress import progress
from whentoask.core.replies import FILTERED
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.clarifier.conversation import Conversation, Play, Role
from whentoask.environments.clarifier.records import EpisodeLog
from whentoask.environments.clarifier.worlds import World
from whentoask.environments.taubench.data import read_tool_schemas
from whentoask.environments.taubench.domains import read_domain
from whentoask.environments.taubench.episode import Episode, gold_hash
from whentoask.models.connect import connect
from whentoask.models.interface import LanguageModel, Sampling, generate_where_it_fits
from whentoask.models.source import ModelSource

EPISODES_AT_ONCE = 64
Cast = Mapping[Role, tuple[LanguageModel, Sampling]]


def play_all(
    workspace: Workspace,
    agent: ModelSource,
    user: ModelSource,
    clarifier: ModelSource | None,
    clarifier_tokens: int | None,
    clarifier_temperature: float | None,
    characters: int | None,
    full_intent: bool,
    worlds: list[World],
    trials: int,
    play: Play,
) -> Statistics:
    if agent.endpoint and not agent.endpoint.python:
        from whentoask.models.endpoint import EndpointModel

        EndpointModel(agent).check_tools()
    # A model of its own for each role, so that a local one keeps that role's long prompt encoded.
    cast: dict[Role, tuple[LanguageModel, Sampling]] = {
        "agent": (connect(agent), Sampling(play.max_new_tokens, play.agent_temperature)),
        "user": (connect(user), Sampling(play.max_new_tokens, play.user_temperature)),
    }
    if clarifier and clarifier_tokens:
        cast["clarifier"] = (
            connect(clarifier),
            Sampling(clarifier_tokens, clarifier_temperature or 0),
        )
    files: list[Path] = []
    for world in worlds:
        domain, tasks = read_domain(world.domain, world.tables), world.chosen_tasks()
        policy, tools = world.policy.read_text(encoding="utf-8"), read_tool_schemas([world.tools])
        for trial in range(trials):
            paths = {at: workspace.scratch / f"{world.domain}-{at}-{trial}" for at in tasks}
            files += paths.values()
            waiting = {
                at: Conversation(
                    Episode(domain, task, play.max_steps), policy, play, characters, full_intent
                )
                for at, task in tasks.items()
                if kept(paths[at]) is None
            }
            seeded: Cast = {
                role: (model, replace(sampling, seed=trial, tools=tools * (role == "agent")))
                for role, (model, sampling) in cast.items()
            }
            with progress(f"{world.domain}, trial {trial + 1}", len(waiting)) as reach:
                for done, at in enumerate(side_by_side(waiting, seeded), 1):
                    keep(paths[at], [_log(waiting[at], at, trial)])
                    reach(done)
    with (workspace.out / "episodes.jsonl").open("wb") as out:
        out.writelines(file.read_bytes().removesuffix(END) for file in files)
    logs = read_records(workspace.out / "episodes.jsonl", EpisodeLog)
    return {"episodes": len(files), "malformed_calls": sum(log.malformed_calls for log in logs)}


def side_by_side(conversations: Mapping[int, Conversation], cast: Cast) -> Iterator[int]:
    """Yield each one's number as it ends. Those that wait for the same role are one batch."""
    unstarted = ((at, conversation.calls()) for at, conversation in conversations.items())
    live: dict = {}  # number -> its calls, and the role and chat of the one that it waits for
    while True:
        for at, calls in islice(unstarted, EPISODES_AT_ONCE - len(live)):
            live[at] = calls, *next(calls)
        if not live:
            return
        for role, (model, sampling) in cast.items():
            batch = {
                at: (calls, chat) for at, (calls, wanted, chat) in live.items() if wanted == role
            }
            replies = generate_where_it_fits(model, [chat for _, chat in batch.values()], sampling)
            for (at, (calls, _)), reply in zip(batch.items(), replies, strict=True):
                if reply is None or reply.text == FILTERED:
                    conversations[at].episode.end = "filtered" if reply else "overlong"
                    del live[at]
                    yield at
                    continue
                conversations[at].capped |= not reply.finished
                try:
                    live[at] = calls, *calls.send(reply)
                except StopIteration:
                    del live[at]
                    yield at


def _log(conversation: Conversation, task: int, trial: int) -> EpisodeLog:
    episode = conversation.episode
    return EpisodeLog(
        domain=episode.domain.name,
        task=task,
        trial=trial,
        instruction=episode.task.instruction,
        messages=conversation.agent[1:],
        consulted=conversation.consulted,
        clarifier_said=conversation.clarifier_said,
        questions=conversation.questions,
        steps=episode.steps,
        end=str(episode.end),
        reward=episode.reward(),
        right_state=episode.db.hash() == gold_hash(episode.domain, episode.task),
        malformed_calls=conversation.malformed_calls,
        capped=conversation.capped,
    )
