"""Lessons in the reply format, for a model too small to follow it unaided.

The replies are drawn at random, so that all knowledge of what to ask comes from the reward.
"""

import random
from itertools import cycle, islice
from pathlib import Path

from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.clarifier import prompts
from whentoask.environments.clarifier.facts import CATCH_ALL, TOPICS
from whentoask.environments.clarifier.records import Context
from whentoask.training.examples import Demonstration


def write(workspace: Workspace, contexts: Path, count: int) -> Statistics:
    questions = [CATCH_ALL, *(topic.question for topic in TOPICS.values())]
    replies = list(
        islice(cycle([prompts.SILENCE] * 4 + list(map(prompts.asking, questions))), count)
    )
    random.Random(0).shuffle(replies)
    pairs = zip(replies, cycle(read_records(contexts, Context)))
    examples = [
        Demonstration(group=str(number), chat=prompts.clarifier(context.dialogue), reply=reply)
        for number, (reply, context) in enumerate(pairs)
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}
