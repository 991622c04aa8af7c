"""The same replies give the same metrics, whichever way they come in."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from helpers import scripted
from helpers.server import chat_response
from helpers.whole import run_study
from helpers.whole import whentoask as command
from inspect_ai.log import read_eval_log

import whentoask
from whentoask.benchmarks.simmc.environment import GameTranscript
from whentoask.core.files import read_records
from whentoask.inspect_tasks import BENCHMARKS
from whentoask.standalone.named import Catalogue

STUDY_OF = {"pacific": "pacific", "ambigqa": "apa", "iglu": "matrix", "simmc": "bace"}
STUDY_OF |= {"abgcoqa": "matrix"}
QUESTIONS = [name for name in STUDY_OF if name != "simmc"]
NUMBERS = ["value", "low", "high", "n", "n_groups"]
# These compare a run with a control or with another run of the same model, or time it.
OF_A_STUDY = r"_over_trivial$|^self_contained|^(?:mcr|var|oap|asks_when_unsure|latency)$"
CONFIG = {"studies": {"matrix": {"datasets": {"abgcoqa": {"benchmark": "abgcoqa"}}}}}
DEMO = {"scale": "demo", "config": "more.yaml"}


@pytest.fixture(scope="module")
def url():
    with scripted.endpoint() as (address, _):
        yield address


@pytest.fixture(scope="module", autouse=True)
def root(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("same")):
        Path("more.yaml").write_text(json.dumps(CONFIG))
        yield folder


@pytest.fixture(scope="module")
def workflow(root, url):
    models = {"m": {"endpoint": {"url": url, "model": "m"}}}
    for study in dict.fromkeys(STUDY_OF.values()):
        settings = {"models": ["m"], "methods": ["base"]} | CONFIG["studies"].get(study, {})
        run_study(root, study, settings, report=False, scale="demo", name="run", models=models)
    return whentoask.load("results/demo/named/run")


@pytest.fixture(scope="module")
def evaluated(url):
    options = "--scale", "demo", "--config", "more.yaml", "--to", "evaluated"
    command("eval", "--model", "m", "--url", url, "--benchmarks", ",".join(STUDY_OF), *options)
    return whentoask.load("evaluated")


def rows_of(results, dataset, method):
    rows = results.metrics.query("dataset == @dataset and method == @method and variant == ''")
    rows = rows[~rows["metric"].str.contains(OF_A_STUDY)].dropna(subset="value")
    return rows.set_index(["slice", "metric"])[NUMBERS].sort_index()


def inspect(*arguments, url):
    """Run it apart, since it would change this process's logging."""
    variables = {"M_BASE_URL": url, "M_API_KEY": "none", "XDG_DATA_HOME": str(Path.cwd())}
    command = [Path(sys.executable).with_name("inspect"), *arguments, "--display", "none"]
    subprocess.run(command, env=os.environ | variables, check=True)


def metrics_in(log):
    assert log.status == "success", log.error
    (scores,) = log.results.scores
    return {name: metric.value for name, metric in scores.metrics.items()}


def inspect_eval(tasks, url, *options):
    """Return each task's log and its metrics."""
    folder = Path("logs", tasks[0]).absolute()
    command = ["eval", "--model", "openai-api/m/m", "--max-connections", "4", "--log-dir", folder]
    command += [f"-T{name}={value}" for name, value in DEMO.items()]
    inspect(*command, *(f"whentoask/{name}" for name in tasks), *options, url=url)
    logs = map(read_eval_log, folder.glob("*.eval"))
    return {log.eval.task.removeprefix("whentoask/"): (log, metrics_in(log)) for log in logs}


@pytest.fixture(scope="module")
def inspected(url):
    return inspect_eval(list(STUDY_OF), url)


def values_of(results, dataset):
    return rows_of(results, dataset, "m").loc["all", "value"].to_dict()


@pytest.mark.parametrize("name", STUDY_OF)
def test_eval_gives_the_rows_of_the_workflow(workflow, evaluated, name):
    ours = rows_of(evaluated, name, "m")
    pd.testing.assert_frame_equal(ours, rows_of(workflow, name, "base"))
    assert len(ours) > 12 and ours["value"].nunique() > 4
    asked = evaluated.outcomes.query("dataset == @name and method == 'm'")["asked"]
    assert 0 < asked.mean() < 1


@pytest.mark.parametrize("name", QUESTIONS)
def test_score_gives_the_rows_of_eval(evaluated, name):
    first = whentoask.items(name, **DEMO)
    first["output"] = first["messages"].map(scripted.reply)
    second = whentoask.items(name, after=first, **DEMO).set_index("id")["messages"]
    predictions = first.assign(answer=first["id"].map(second.map(scripted.reply)))
    scored = whentoask.score(predictions, name, name="m", **DEMO)
    pd.testing.assert_frame_equal(rows_of(scored, name, "m"), rows_of(evaluated, name, "m"))
    assert len(second) or name == "ambigqa"


@pytest.mark.parametrize("name", STUDY_OF)
def test_inspect_gives_the_values_of_eval_and_score_reads_its_log(evaluated, inspected, name):
    log, values = inspected[name]
    assert values == pytest.approx(values_of(evaluated, name), abs=1e-5)
    if name in QUESTIONS:
        scored = whentoask.score(log.location, name, name="m", **DEMO)
        pd.testing.assert_frame_equal(rows_of(scored, name, "m"), rows_of(evaluated, name, "m"))


SOLVER = """
from inspect_ai.model import ChatMessageAssistant, ChatMessageUser
from inspect_ai.solver import solver

@solver
def revised():
    async def solve(state, generate):
        example = ChatMessageUser(content="Then?"), ChatMessageAssistant(content="Clarify: When?")
        state.messages[1:1] = example
        state = await generate(state)
        state.messages.append(ChatMessageUser(content="Sure?"))
        return await generate(state)
    return solve
"""


def test_another_solver_s_examples_and_drafts_are_not_scored():
    def answers_when_sure(chat):
        return "Answer: Understood." if chat[-1]["content"] == "Sure?" else "A draft."

    Path("solver.py").write_text(SOLVER)
    with scripted.endpoint(policy=answers_when_sure) as (url, _):
        _, values = inspect_eval(["iglu"], url, "--solver", "solver.py@revised")["iglu"]
    assert (values["ask_rate"], values["invalid_rate"]) == (0, 0)


def test_inspect_takes_each_epoch_for_a_seed_and_a_file_for_a_benchmark(url):
    file = "examples/notices.csv"
    log, values = inspect_eval(["own"], url, f"-Tbenchmark={file}", "--epochs", "2")["own"]
    assert {
        row["seed"] for one in log.samples for row in one.scores["outcome"].metadata["outcomes"]
    } == {0, 1}
    evaluated = whentoask.evaluate("m", file, url=url, **DEMO)
    assert values == pytest.approx(values_of(evaluated, "own_data"), abs=1e-5)


def hands_over(request):
    """As τ-bench's agent, it calls a tool, and then the one that ends the episode."""
    if "tools" not in request.body:
        return None
    has_called = any(message["role"] == "tool" for message in request.body["messages"])
    name, argument = ("transfer_to_human_agents", "summary") if has_called else ("think", "thought")
    call = {"name": name, "arguments": json.dumps({argument: "Hm."})}
    status, body = chat_response(None, "tool_calls")
    body["choices"][0]["message"]["tool_calls"] = [
        {"id": "a", "type": "function", "function": call}
    ]
    return status, body | {"id": "a", "object": "chat.completion", "created": 0, "model": "m"}


def test_inspect_gives_the_values_of_eval_with_images_and_tools():
    with scripted.endpoint(hands_over) as (url, bodies):
        logs = inspect_eval(names := ["colorgrid", "contexts", "taubench"], url, "--limit", "3")
        assert "data:image/png" in json.dumps(bodies)
        evaluated = whentoask.evaluate("m", names, url=url, limit=3, **DEMO)
    for name in names:
        log, values = logs[name]
        assert values == pytest.approx(values_of(evaluated, name), abs=1e-5), name
        items = {one.scores["outcome"].metadata["outcomes"][0]["item"] for one in log.samples}
        assert items == set(evaluated.transcripts(name)["item"]) and len(items) == 3
    assert logs["taubench"][1]["steps"] == 2


def test_inspect_has_a_task_for_each_benchmark():
    with pytest.raises(whentoask.UserError) as refusal:
        Catalogue().named("nothing")
    known = str(refusal.value).partition("Valid: ")[2].removesuffix(", or a data file.")
    assert set(known.split(", ")) == set(BENCHMARKS)


def played(environment, item, turns):
    environment.reset(options={"id": item})
    steps = [environment.step(turn) for turn in turns]
    assert [terminated for _, _, terminated, _, _ in steps] == [False] * (len(turns) - 1) + [True]
    return sum(reward for _, reward, *_ in steps), steps[-1][0]


def test_a_stored_game_earns_its_stored_reward(workflow):
    game = whentoask.environment("simmc", split="test", **DEMO)
    stored = workflow.outcomes.query("study == 'bace' and method == 'base'").set_index("item")
    (file,) = Path("results/demo").glob("runs/predict/bace/*/transcripts.jsonl")
    for transcript in (transcripts := list(read_records(file, GameTranscript))):
        reward, chat = played(game, transcript.episode, [turn.said for turn in transcript.turns])
        assert reward == stored.loc[transcript.episode, "reward"]
        assert chat[:-1] == transcript.chat
    assert len(transcripts) == len(game) and stored["reward"].nunique() > 2


def test_a_stored_exchange_on_pacific_earns_half_for_its_action_and_half_its_f1(workflow):
    environment = whentoask.environment("pacific", split="test", **DEMO)
    rewards = set()
    for row in workflow.transcripts("pacific", method="base").itertuples():
        start, _ = environment.reset(options={"id": row.item})
        turns = [
            turn["content"] for turn in row.messages[len(start) :] if turn["role"] == "assistant"
        ]
        is_labelled = turns[0].startswith(("Clarify:", "Answer:"))
        reward, _ = played(environment, row.item, turns)
        assert reward == ((is_labelled and row.asked == row.should_ask) + row.f1) / 2
        rewards.add(reward)
    assert len(rewards) > 1
