"""The four experiments, with a vision-language model as the listener."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.grids import prompts
from whentoask.environments.grids.language import ORDINALS
from whentoask.environments.grids.records import FollowUp, Reply, Round, Transcript
from whentoask.environments.grids.render import saved
from whentoask.environments.grids.replies import with_replies
from whentoask.environments.grids.votes import Samples
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling
from whentoask.models.source import ModelSource

ROUNDS_PER_BATCH = 16


def predict(
    workspace: Workspace, model: ModelSource, rounds: Path, settings: Samples, seed: int
) -> Statistics:
    listener = connect(model)
    asking = Sampling(settings.max_request_tokens, settings.temperature, seed)

    def together(batch: Sequence[Round]) -> list[Transcript]:
        images = [saved(round_, workspace.scratch) for round_ in batch]
        forced = list(map(prompts.baseline, batch, images))
        free = list(map(prompts.clarification, batch, images))
        samples = _samples(listener, forced, settings, seed)
        probabilities = _probabilities(listener, forced)
        said = listener.generate(free, asking)
        return [
            Transcript(
                round=round_,
                prompts=[forced[at][0]["content"], free[at][0]["content"]],
                **samples[at],
                probabilities=probabilities[at],
                free=said[at].text,
                free_capped=not said[at].finished,
            )
            for at, round_ in enumerate(batch)
        ]

    def transcripts(batch: Sequence[Round]) -> list[Transcript]:
        # A server is kept busy. A local model still has a round's prompt encoded when it scores.
        return together(batch) if model.endpoint else [together([round_])[0] for round_ in batch]

    every, out = Records(rounds, Round), workspace.out / "transcripts.jsonl"
    resumable("Listening", every, ROUNDS_PER_BATCH, transcripts, workspace.scratch, out)
    return {"rounds": len(every), **listener.describe()}


def follow_up(
    workspace: Workspace,
    model: ModelSource,
    transcripts: Path,
    replies: Path,
    settings: Samples,
    seed: int,
) -> Statistics:
    listener = connect(model)

    def choices(batch: Sequence[tuple[Transcript, Reply]]) -> list[FollowUp]:
        chats = [
            prompts.follow_up(
                transcript.round,
                saved(transcript.round, workspace.scratch),
                transcript.free,
                reply.text,
            )
            for transcript, reply in batch
        ]
        return [
            FollowUp(round=transcript.round.id, reply=reply, **samples)
            for (transcript, reply), samples in zip(
                batch, _samples(listener, chats, settings, seed), strict=True
            )
        ]

    answered, out = with_replies(transcripts, replies), workspace.out / "follow_ups.jsonl"
    resumable("Choosing again", answered, ROUNDS_PER_BATCH, choices, workspace.scratch, out)
    return {"rounds": len(answered), **listener.describe()}


def _samples(
    model: LanguageModel, chats: Sequence[Chat], settings: Samples, seed: int
) -> list[dict[str, Any]]:
    """Return each chat's samples, as the fields of a record."""
    sampling = Sampling(settings.max_answer_tokens, settings.temperature, seed)
    said = iter(model.generate([chat for chat in chats for _ in range(settings.count)], sampling))
    return [
        {
            "samples": [sample.text for sample in own],
            "samples_capped": not all(sample.finished for sample in own),
        }
        for own in (list(islice(said, settings.count)) for _ in chats)
    ]


def _probabilities(model: LanguageModel, chats: Sequence[Chat]) -> list[list[float] | None]:
    """Return the probabilities of the three answers, each with or without a capital."""
    words = [*ORDINALS, *(word.capitalize() for word in ORDINALS)]
    found: list[list[float] | None] = []
    for logprobs in model.first_words(chats, words):
        masses = [math.exp(logprobs[at]) + math.exp(logprobs[at + 3]) for at in range(3)]
        found.append([mass / sum(masses) for mass in masses] if sum(masses) else None)
    return found
