"""The environments against recordings of the original τ-bench."""

import hashlib
import json
from collections import defaultdict
from inspect import signature
from itertools import pairwise

import pytest
from helpers.trials import pass_hat_k

from whentoask.benchmarks.taubench.simulator.domains import TOOLS, read_tasks, read_tool_schemas
from whentoask.studies.infogain import replay

GOODBYE = {"name": "respond", "kwargs": {"content": "Goodbye."}, "user_reply": "###STOP###"}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/taubench"


def agrees(step, observation):
    if "output_sha256" in step:
        return hashlib.sha256(observation.encode()).hexdigest() == step["output_sha256"]
    if "output_prefix" in step:
        return observation.startswith(step["output_prefix"])
    return observation == step.get("output", observation)


def test_replay_matches_the_original_on_every_oracle_row(shared, folder):
    rows = [*map(json.loads, (shared / "oracles/taubench_replay.jsonl").read_text().splitlines())]
    assert len(rows) == 465
    for row in rows:
        result = replay(folder, row["domain"], row["task_index"], row["steps"])
        for step, observation in zip(row["steps"], result.observations, strict=True):
            assert agrees(step, observation), (row["id"], step, observation)
        assert (result.end or "none") == row["end"], row["id"]
        for key in ("changed", "db_hash", "gold_db_hash", "reward"):
            assert getattr(result, key) == row[key], (row["id"], key)


def steps_of(messages):
    for message, answer in pairwise(messages):
        if message["role"] != "assistant":
            continue
        if calls := message.get("tool_calls"):
            name, arguments = calls[0]["function"]["name"], calls[0]["function"]["arguments"]
            # The recording is older than the renaming of this key.
            output = answer["content"].replace('"province":', '"state":')
            yield {"name": name, "kwargs": json.loads(arguments), "output": output}
        else:
            kwargs = {"content": message["content"]}
            yield {"name": "respond", "kwargs": kwargs, "user_reply": answer["content"]}


def test_the_recorded_gpt_4o_episodes_give_the_published_scores(folder):
    episodes = json.loads((folder / "airline/gpt-4o-airline.json").read_text())
    assert len(episodes) == 200
    rewards, out_of_steps = defaultdict(list), 0
    for episode in episodes:
        steps = list(steps_of(episode["traj"]))
        result = replay(folder, "airline", episode["task_id"], steps)
        for step, observation in zip(steps, result.observations, strict=True):
            assert agrees(step, observation), (episode["task_id"], step, observation)
        assert result.reward == episode["reward"], (episode["task_id"], episode["trial"])
        rewards[episode["task_id"]].append(result.reward)
        out_of_steps += result.end == "limit"
    assert out_of_steps == 5
    scores = [round(pass_hat_k(rewards.values(), k), 3) for k in (1, 2, 3, 4)]
    assert scores == [0.420, 0.273, 0.220, 0.200]


@pytest.mark.parametrize(("domain", "tasks", "passed"), [("airline", 50, 19), ("retail", 115, 7)])
def test_what_doing_nothing_scores(folder, domain, tasks, passed):
    assert len(read_tasks(folder / domain / "tasks_test.json")) == tasks
    assert sum(replay(folder, domain, task, [GOODBYE]).reward for task in range(tasks)) == passed


@pytest.mark.parametrize(("domain", "count"), [("airline", 14), ("retail", 16)])
def test_the_tools_take_the_arguments_that_their_schemas_name(folder, domain, count):
    schemas = [tool["function"] for tool in read_tool_schemas([folder / domain / "tools.json"])]
    assert len(schemas) == count
    assert {schema["name"]: [*schema["parameters"]["properties"]] for schema in schemas} == {
        name: [*signature(tool).parameters][1:] for name, tool in TOOLS[domain].items()
    }
