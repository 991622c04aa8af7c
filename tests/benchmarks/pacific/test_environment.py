"""From dialogues to outcomes, with a scripted model whose right scores are known."""

import pytest
from helpers.server import chat_response, serving

from whentoask.benchmarks.pacific.data import Dialogue, Gold, PacificQuery
from whentoask.benchmarks.pacific.environment import PacificEnv, pose
from whentoask.benchmarks.pacific.score import PacificRun, score
from whentoask.core.batches import resumable
from whentoask.core.files import read_records, write_records
from whentoask.core.outcomes import read_outcomes
from whentoask.data.records import Clarification
from whentoask.environments.qa.clarify_then_answer import ClarifyState
from whentoask.environments.qa.environment import EvalModels
from whentoask.environments.qa.judge import judge
from whentoask.models.interface import Completion, Sampling
from whentoask.models.source import Endpoint, ModelSource


def query(name, answer, reply=None):
    return PacificQuery(
        id=name,
        question=name,
        self_contained=f"{name} in full",
        clarification=reply and Clarification(question="Gold question?", reply=reply),
        gold=Gold(answer=[answer], answer_type="span", scale=""),
    )


DIALOGUE = Dialogue(
    id="d",
    table=[["a"]],
    paragraphs=[],
    queries=[query("vague", "1", "2019"), query("missed", "2", "2018"), query("clear 3", "3")],
)
# What the model says after the user's last words, and the opening that it is made to use.
SCRIPT = {
    ("vague", ""): "Clarify: When?",
    ("vague", "Answer:"): " 9",
    ("2019", ""): "Answer: 1",
    ("vague in full", "Answer:"): " 8",
    ("missed", ""): "Answer: 7",
    ("missed", "Clarify:"): " When?",
    ("2018", ""): "Clarify: Again?",
    ("missed in full", "Answer:"): " 2",
    ("clear 3", ""): "Answer: 3",
    ("clear 3", "Clarify:"): " Really?",
    ("clear 3 in full", "Answer:"): " 3",
}


class Scripted:
    can_steer = True

    def __init__(self):
        self.chats = []

    def generate(self, chats, sampling):
        self.chats += chats
        said = [[turn["content"] for turn in chat[-2:]] for chat in chats]
        cues = [
            (last[0], last[1]) if chat[-1]["role"] == "assistant" else (last[1], "")
            for chat, last in zip(chats, said, strict=True)
        ]
        return [Completion(text=SCRIPT[cue], finished=True, logprobs=[-1.0]) for cue in cues]

    def score(self, chats, replies):
        return [
            [-1.0, -len(chat[-1]["content"])] if reply == "Clarify:" else [-0.5]
            for chat, reply in zip(chats, replies, strict=True)
        ]


@pytest.fixture
def outcomes_of(workspace, tmp_path):
    def run(both_actions=True, grader=None, calibrate=False):
        protocol = PacificEnv(control=True, both_actions=both_actions)
        transcripts, judged, scored = tmp_path / "transcripts.jsonl", workspace(), workspace()
        write_records(
            transcripts, protocol.play(EvalModels(Scripted(), Sampling(8)), [DIALOGUE], False)
        )
        write_records(tmp_path / "train.jsonl", [DIALOGUE])
        if grader:
            judge(judged, grader, protocol, transcripts)
        evaluation = PacificRun(
            **{"model": "m", "method": "sft", "variant": "", "seed": 0},
            environment=protocol,
            sets={"pacific_dev": transcripts},
            tuning=transcripts,
            judgements=grader and judged.out / "judgements.jsonl",
            lends=both_actions,
        )
        score(scored, [evaluation], tmp_path / "train.jsonl", calibrate, {})
        rows = read_outcomes(scored.out / "outcomes.parquet")
        names = rows["variant"].where(rows["variant"] != "", rows["method"])
        return {name: of_name.to_dict("list") for name, of_name in rows.groupby(names)}

    return run


def test_outcomes_of_the_model_and_of_the_trivial_policies(outcomes_of):
    outcomes = outcomes_of()
    assert "uncalibrated" not in outcomes  # which would only repeat these rows
    assert outcomes["sft"]["asked"] == [True, False, False]
    assert outcomes["sft"]["correct"] == [True, False, True]
    assert outcomes["sft"]["control_correct"] == [False, True, True]
    assert outcomes["sft"]["ask_score"] == [-5.5, -6.5, -7.5]
    assert outcomes["never_ask"]["correct"] == [False, False, True]
    assert outcomes["always_ask"]["correct"] == [True, False, True]
    assert outcomes["always_ask"]["questions"] == [1, 2, 1]
    assert outcomes["rule"]["asked"] == outcomes["oracle"]["asked"] == [True, True, False]


def test_a_calibrated_model_asks_above_the_threshold_of_the_development_fold(outcomes_of):
    outcomes = outcomes_of(calibrate=True)
    assert outcomes["sft"]["asked"] == [True, True, False]
    assert outcomes["sft"]["questions"] == [
        1,
        2,
        0,
    ]  # it follows the other branch of the transcript
    assert outcomes["uncalibrated"]["asked"] == [True, False, False]


def test_without_both_actions_the_trivial_policies_only_decide(outcomes_of):
    assert outcomes_of(both_actions=False)["always_ask"]["correct"] == [None] * 3


def test_a_judge_replaces_exact_match_and_its_unreadable_verdicts_are_counted(outcomes_of):
    def respond(request):
        answer = request.body["messages"][0]["content"].rpartition("Answer: ")[2]
        return chat_response({"7": "**Yes.**", "3": "Nothing to say"}.get(answer, "no"))

    with serving(respond) as url:
        sft = outcomes_of(grader=ModelSource(endpoint=Endpoint(url=url, model="m")))["sft"]
    assert (sft["correct"], sft["em"]) == ([False, True, False], [1, 0, 1])
    assert sft["unjudged"] == [False, False, True]


def test_a_blank_answer_is_wrong_whatever_the_judge_says(outcomes_of, monkeypatch):
    monkeypatch.setitem(SCRIPT, ("clear 3", ""), "Answer: ")
    with serving(lambda _: chat_response("Yes")) as url:
        sft = outcomes_of(grader=ModelSource(endpoint=Endpoint(url=url, model="m")))["sft"]
    assert sft["correct"] == [True, True, False]


def test_a_simulated_user_knows_the_intent_and_the_model_sees_only_its_reply():
    class User(Scripted):
        def generate(self, chats, sampling):
            self.chats += chats
            return [Completion(text=" 2018 ", finished=True) for _ in chats]

    model, user = Scripted(), User()
    PacificEnv().play(EvalModels(model, Sampling(8), user), [DIALOGUE], prompted=False)
    assert "vague in full" in str(user.chats)
    assert "in full" not in str(model.chats)
    assert [turn["content"] for turn in model.chats[-1][1:]] == ["vague", "Clarify: When?", "2018"]


@pytest.mark.parametrize(
    ("index", "said", "reward"),
    [
        (0, ["Clarify: When?", "Answer: 1"], 1),
        (0, ["Clarify: When?", "Answer: 5"], 0.5),
        (0, ["Answer: 1"], 0.5),
        (2, ["Clarify: When?", "Clarify: 3"], 0),
        (2, ["Answer: 3"], 1),
        (2, ["gibberish"], 0),
    ],
)
def test_the_game_pays_for_the_action_and_for_the_answer(index, said, reward):
    game, states = PacificEnv(), [ClarifyState(pose([DIALOGUE])[index])]
    for action in said:
        assert game.observe(states[0])
        states = game.step(states, [action])
    assert game.observe(states[0]) is None
    assert game.rewards(states) == [reward]


def test_an_interrupted_evaluation_repeats_only_its_unfinished_batch(tmp_path):
    seen = []

    def work(batch):
        seen.append("".join(batch))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return [Completion(text=letter, finished=True) for letter in batch]

    with pytest.raises(KeyboardInterrupt):
        resumable("Test", "abcde", 2, work, tmp_path, tmp_path / "all")
    assert resumable("Test", "abcde", 2, work, tmp_path, tmp_path / "all") == 5
    assert seen == ["ab", "cd", "cd", "e"]
    assert [completion.text for completion in read_records(tmp_path / "all", Completion)] == list(
        "abcde"
    )
