"""The information-gain reward, the strict user, and the loop of agent, user and clarifier."""

import json
import tarfile
from unittest import mock

import pytest
import torch
from helpers.server import chat_response, serving
from helpers.shoppers import cast
from transformers import AutoModelForCausalLM, AutoTokenizer

from whentoask.benchmarks.taubench import data, episodes, reward
from whentoask.benchmarks.taubench.data import DialogueContext, DomainFiles, EpisodeLog, survey
from whentoask.benchmarks.taubench.episodes import EpisodeRules
from whentoask.benchmarks.taubench.reward import ContextQA, frozen_scorer, likelihoods
from whentoask.benchmarks.taubench.simulator.domains import TABLES, read_tool_schemas
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.models import tool_calls
from whentoask.models.interface import Completion, say
from whentoask.models.source import Endpoint, ModelSource

GOAL = (
    "My name is Ada Quill and my zip code is 00001. Cancel order #W12 because it came late. "
    "Return #W34 via gift_card_56: Kite;"
)


def test_the_reward_equals_two_plain_passes_and_the_prior_is_scored_once(tiny):
    folder = tiny("qwen3", "qwen3")
    network, tokenizer = (
        AutoModelForCausalLM.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )

    def plainly(question, answer):
        shown = reward.scorer_prompt("User: Hello.\n Agent: Yes?", question, answer)[0]["content"]
        prompt, whole = (tokenizer.encode(text) for text in (shown, f"{shown} {GOAL}"))
        labels = torch.tensor([[-100] * len(prompt) + whole[len(prompt) :]])
        return -network(torch.tensor([whole]), labels=labels).loss.item()

    context = DialogueContext(id="", task="", dialogue="User: Hello.\n Agent: Yes?", goal=GOAL)
    pairs = [("Which order?", "#W12"), ("Why?", "It came late."), ("Which order?", "#W12")]
    scorer = frozen_scorer(ModelSource(folder=folder))
    with mock.patch.object(scorer, "score", wraps=scorer.score) as score:
        found = likelihoods(
            scorer, [*(ContextQA(context, *pair) for pair in pairs), ContextQA(context, None)]
        )
    expected = [plainly(*pair) - plainly("", "") for pair in pairs]
    assert [after - before for before, after in found] == pytest.approx([*expected, 0], abs=1e-5)
    assert min(map(abs, expected)) > 1e-3
    assert len(score.call_args.args[0]) == 3  # the prior, and two distinct exchanges


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Which order do you mean?", "Order #W12 and #W34."),
        ("Why do you want to cancel?", "Because it came late."),
        ("Which items?", "Return Kite."),
        ("Your zip code, your name and your payment method?", "It is 00001."),
        ("What is your email?", reward.NO_ANSWER),
        (reward.CATCH_ALL, reward.BRUSH_OFF),
        ("Tell me everything about your payment and items.", reward.BRUSH_OFF),
        ("one short question", reward.BRUSH_OFF),
    ],
)
def test_the_strict_user_gives_one_fact_to_a_question_that_names_it(question, reply):
    assert reward.strict_reply(GOAL, question) == reply


def test_each_stock_question_draws_its_own_topic():
    goal = f"{GOAL} My email is ada@example.com."
    for name, topic in reward.TOPICS.items():
        assert reward.facts_in(goal)[name][0].rstrip(";") in reward.strict_reply(
            goal, topic.question
        )
    assert reward.missing_topics(GOAL, "I am ada quill. Order #W34.") == [
        "zip",
        "payment",
        "reason",
    ]


@pytest.mark.parametrize(
    ("said", "question", "valid"),
    [
        ("YES [QUESTION] Which order? [/QUESTION]", "Which order?", True),
        ("No.", None, True),
        ("YES [QUESTION]Why?[/QUESTION]", None, False),
        ("YES [QUESTION]Which order", None, False),
        ("", None, False),
    ],
)
def test_the_clarifiers_reply_is_read(said, question, valid):
    assert (reward.question_in(said), reward.is_valid(said)) == (question, valid)


def test_the_logged_contexts_share_no_task_between_folds(shared, workspace):
    train, held_out = (shared / f"data/infogain/{name}.parquet" for name in ("train", "val"))
    space = workspace()
    found = data.fold(space, train, held_out, None, 5600, None)
    assert (found["contexts_in_file"], found["tasks"]) == (2140, 247 - 1)
    tested = list(data.read_contexts(held_out))
    assert (len(tested), len({context.task for context in tested})) == (536, 141)
    assert not any("Your task:" in context.dialogue for context in tested)


def test_a_local_model_calls_tools_in_words():
    call = tool_calls.with_call(
        Completion(
            text='So: <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>', finished=True
        )
    ).call
    assert (call.name, json.loads(call.arguments)) == ("f", {"a": 1})
    made = {"role": "assistant", "content": None, "tool_calls": [{"function": call.model_dump()}]}
    chat = [say("system", "Serve."), made, {"role": "tool", "content": "7"}]
    system, again, result = tool_calls.in_words(chat, [{"function": {"name": "f"}}])
    assert '{"name":"f"}' in system["content"] and "7" in result["content"]
    assert tool_calls.with_call(Completion(text=again["content"], finished=True)).call == call
    assert tool_calls.with_call(Completion(text="<tool_call>{", finished=False)).call.name == ""


def test_tool_schemas_are_read_from_packed_python_files(tmp_path):
    schema = data._schema("think", ["thought"])
    (tmp_path / "think.py").write_text(f"class T:\n  def get_info():\n    return {schema!r}\n")
    with tarfile.open(tmp_path / "tools.tar", "w") as archive:
        archive.add(tmp_path / "think.py", "tools/think.py")
    assert read_tool_schemas([tmp_path / "tools.tar"]) == [schema]


def domain_files(folder, domain):
    return DomainFiles(
        domain=domain,
        tables={table: folder / domain / f"{table}.json" for table in TABLES[domain]},
        policy=folder / domain / "wiki.md",
        tools=folder / domain / "tools.json",
        tasks=folder / domain / "tasks_test.json",
        take=None,
    )


def test_the_floor_of_doing_nothing(shared, workspace):
    found = survey(workspace(), [domain_files(shared / "data/taubench", name) for name in TABLES])
    assert (found["airline_solved_by_nothing"], found["retail_solved_by_nothing"]) == (19, 7)


@pytest.fixture
def play(tmp_path, workspace):
    data.write_shop(tmp_path)

    def run(respond=cast, space=None, **rules):
        space = space or workspace()
        with serving(respond) as url:
            agent, user, clarifier = (
                ModelSource(endpoint=Endpoint(url=url, model=role, retries=1))
                for role in ("agent", "user", "clarifier")
            )
            domains = [domain_files(tmp_path / "taubench", "retail")]
            episodes.run_episodes(
                space, agent, user, clarifier, 50, 0, 999, False, domains, 1, EpisodeRules(**rules)
            )
        return list(read_records(space.out / "episodes.jsonl", EpisodeLog))

    return run


def test_a_clarification_turns_an_episode_into_a_success_through_the_endpoint_client(play):
    logs = play()
    assert [(log.reward, log.end, log.steps, log.questions) for log in logs] == [
        (1, "stop", 3, 1)
    ] * 4
    said = [(message["role"], message["content"]) for message in logs[0].messages]
    assert said[2:5] == [
        ("tool", "Error: order not found"),
        ("assistant", "Which order do you mean?"),
        ("user", "#W249"),  # its stop mark is neither heeded nor shown
    ]
    assert logs[0].consulted[0].endswith("Tool[get_order_details]: Error: order not found")
    assert {(log.reward, log.questions) for log in play(budget=0)} == {(0, 0)}
    assert {log.end for log in play(max_steps=2)} == {"limit"}


def test_arguments_that_are_not_json_fail_the_episode(play):
    def garbled(request):
        status, body = cast(request)
        for call in body["choices"][0]["message"].get("tool_calls", ()):
            call["function"]["arguments"] = "{"
        return status, body

    assert {(log.end, log.reward) for log in play(garbled)} == {("crash", 0)}


@pytest.mark.parametrize(
    ("end", "response"),
    [
        ("overlong", (400, {"error": {"code": "context_length_exceeded"}})),
        ("filtered", chat_response(None, "content_filter")),
    ],
)
def test_an_episode_that_cannot_go_on_fails_alone_with_its_reason(play, end, response):
    def respond(request):
        stuck = "tools" in request.body and "#W249" in json.dumps(request.body["messages"])
        return response if stuck else cast(request)

    assert [(log.end, log.reward) for log in play(respond)] == [(end, 0), *[("stop", 1)] * 3]


def test_a_failing_endpoint_fails_the_job_and_finished_episodes_are_kept(
    play, workspace, monkeypatch
):
    monkeypatch.setattr(episodes, "EPISODES_AT_ONCE", 1)
    seen = []

    def failing(request):
        seen.append(json.dumps(request.body))
        return (500, {}, {"retry-after-ms": 1}) if "Linnet" in seen[-1] else cast(request)

    space = workspace()
    with pytest.raises(UserError, match="failed for model 'user'"):
        play(failing, space)
    assert sum("Linnet" in body for body in seen) == 2  # it was tried again
    seen.clear()
    logs = play(lambda request: seen.append(json.dumps(request.body)) or cast(request), space)
    assert [log.reward for log in logs] == [1] * 4
    assert not any("Plover" in body or "Avocet" in body for body in seen)
