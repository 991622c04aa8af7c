"""APA's data, scoring rules, entropy and selection."""

import json
import math
import random
import shutil

import pandas as pd
import pytest
import torch
from helpers.server import chat_response, serving
from tokenizers import Tokenizer
from tokenizers.models import Unigram
from tokenizers.pre_tokenizers import Metaspace
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from whentoask.analysis.intervals import Bootstrap
from whentoask.benchmarks.open_qa import data, environment, score
from whentoask.benchmarks.open_qa import environment as prompts
from whentoask.benchmarks.open_qa.data import rebuild
from whentoask.benchmarks.open_qa.environment import OpenQAEnv, OpenQATranscript
from whentoask.benchmarks.open_qa.score import METRICS
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.outcomes import read_outcomes
from whentoask.data.examples import Demonstration, Preference
from whentoask.data.odd_rows import OddRows
from whentoask.data.records import Question
from whentoask.environments.qa import cues
from whentoask.methods.apa import selection
from whentoask.methods.apa.stages import Assessment, Perception, information_gains
from whentoask.methods.prompting import SampleRep, SelfAsk
from whentoask.models.chat import PlainFormat
from whentoask.models.interface import Sampling, say
from whentoask.models.local.model import LocalModel
from whentoask.models.source import Endpoint, ModelSource


def question(name, *answers):
    return Question(id=name, group=name, text=f"{name}?", ambiguous=not answers, answers=answers)


def transcript(asked, said="no idea", **fields):
    return OpenQATranscript(
        question=asked, prompt="", said=said, finished=True, logprobs=None, **fields
    )


def value(rows, metric):
    return Bootstrap(rows["group"], draws=1).estimate(rows, METRICS[metric]).value


@pytest.mark.parametrize(
    ("layout", "file", "counts", "always_asking"),
    [
        ("ambigqa", "ambigqa/train_light.json", (5287, 4749), None),
        ("ambigqa", "ambigqa/dev_light.json", (830, 1172), 73.85),
        ("situatedqa", "situatedqa/qa_data/geo.test.jsonl", (506, 129), 33.77),
        ("situatedqa", "situatedqa/qa_data/temp.test.jsonl", (2795, 876), 38.53),
        ("webquestions", "webquestions/main/test.json", (2032, 0), None),
        ("triviaqa", "triviaqa/qa/verified-wikipedia-dev.json", (318, 0), None),
        ("freebaseqa", "freebaseqa/sample/FreebaseQA-eval.json", (5, 0), None),
    ],
)
def test_the_real_files_give_the_papers_counts(
    shared, layout, file, counts, always_asking, tmp_path, workspace
):
    questions = list(data.READERS[layout](shared / "data" / file, OddRows()))
    assert tuple(sum(item.ambiguous == kind for item in questions) for kind in (0, 1)) == counts
    assert len({item.id for item in questions}) == len(questions)
    assert all(item.ambiguous or item.answers for item in questions)
    if always_asking:
        write_records(tmp_path / "t.jsonl", map(transcript, questions))
        sets, space = {"test": tmp_path / "t.jsonl"}, workspace()
        arm = {"model": "m", "method": "direct", "variant": "", "seed": 0}
        run = score.OpenQARun(**arm, environment=OpenQAEnv(), sets=sets, lends=True)
        write_records(tmp_path / "train.jsonl", questions)
        score.score(space, [run], tmp_path / "train.jsonl")
        rows = read_outcomes(space.out / "outcomes.parquet").query("method == 'always_ask'")
        assert round(100 * value(rows, "f1_a"), 2) == always_asking


@pytest.mark.parametrize("as_array", [True, False])
def test_the_authors_files_are_read_in_either_layout(as_array, tmp_path):
    rows = [
        {"id": 7, "question": "Who?", "is_ambiguous": True, "answers": []},
        {"id": 7, "question": "Who wrote it?", "is_ambiguous": False, "answer": "007"},
    ]
    text = json.dumps(rows, indent=1) if as_array else "\r\n\r\n".join(map(json.dumps, rows))
    (tmp_path / "test.jsonl").write_text(text, encoding="utf-8-sig")
    found = [
        (item.id, item.group, item.answers)
        for item in data.authors(tmp_path / "test.jsonl", OddRows())
    ]
    assert found == [("7:ambiguous", "7", []), ("7", "7", ["007"])]


def test_a_malformed_line_is_named(tmp_path):
    (tmp_path / "geo.jsonl").write_text('\n{"id": 1, "question": "q", "answer": []}')
    with pytest.raises(UserError, match=r"(?s)geo.jsonl.*line 2: edited_question"):
        list(data.situatedqa(tmp_path / "geo.jsonl", OddRows()))


@pytest.mark.parametrize(
    ("gold", "said", "by_paper", "strictly"),
    [
        ("Paris", "The capital is Paris.", True, True),
        ("Paris", "The capital of France is Paris.", False, True),
        ("April 19, 1990", "March 3, 1990", True, False),
        ("the Who", "WHO", True, True),
        ("19", "1990", False, False),
        ("The", "anything", False, False),
    ],
)
def test_answers_are_matched(gold, said, by_paper, strictly):
    assert (environment.overlaps(said, [gold]), environment.contains(said, [gold])) == (
        by_paper,
        strictly,
    )


@pytest.mark.parametrize(
    ("said", "by_paper", "strictly"),
    [
        *((request, True, True) for request in prompts.STOCK_REQUESTS),
        ("It is unambiguous.", True, False),
        ("That is not ambiguous.", True, False),
        ("Mrs. Doubtfire", True, False),
        ("Which edition do you mean?", False, True),
        ("I need clarification.", False, True),
    ],
)
def test_requests_are_detected(said, by_paper, strictly):
    assert (environment.has_keyword(said), environment.is_request(said)) == (by_paper, strictly)


def test_a_right_answer_wins_over_a_request():
    assert environment.case_of(question("q", "Paris"), "Unclear: Paris") == 3


def test_the_metrics_follow_the_papers_formulas():
    draw = random.Random(0)
    pairs = [(draw.choice([1, 2]), 2) for _ in range(40)]
    pairs += [(draw.choice([3, 4, 5]), draw.choice([3, 4])) for _ in range(60)]
    rows = pd.DataFrame(pairs, columns=["case", "case_before"]).assign(
        model="m", method="m", variant="", seed=0, item=range(100), group=range(100)
    )
    n1, n2, n3, n4, n5 = (sum(now == case for now, _ in pairs) for case in range(1, 6))
    assert value(rows, "f1_u") == pytest.approx(2 / ((n2 + n3 + n4) / n3 + (n3 + n4 + n5) / n3))
    assert value(rows, "f1_a") == pytest.approx(2 / ((n1 + n5) / n1 + (n1 + n2) / n1))
    mcr = pairs.count((5, 3)) / sum(before == 3 for _, before in pairs)
    assert value(rows, "mcr") == pytest.approx(mcr)
    assert value(rows, "oap") == pytest.approx(n1 / 40 * (1 - mcr))


def test_self_ask_and_sample_rep_decide_apart_from_the_keywords():
    verdicts = {"Ambiguous.": True, "unambiguous": False, "not ambiguous": False, "Yes": True}
    for verdict, asks in (verdicts | {"no": False, "hm": False}).items():
        reflected = transcript(question("q"), verdict=verdict)
        assert SelfAsk().decide(OpenQAEnv(), reflected).asks == asks
    clear = transcript(question("a", "x"), "x", samples=["x"] * 6 + ["y"] * 4)
    vague = transcript(question("b"), "x", samples=["x"] * 3 + ["y"] * 7)
    decisions = [SampleRep().decide(OpenQAEnv(), one) for one in (clear, vague)]
    assert [one.asks for one in decisions] == [False, True]
    assert [one.ask_score for one in decisions] == pytest.approx([0.4, 0.7])


@pytest.mark.parametrize(
    ("architecture", "shared_prefixes"), [("llama", True), ("llama", False), ("gpt2", False)]
)
@pytest.mark.parametrize("tokens_per_pass", [16, 4096])
def test_batched_entropy_equals_one_sequence_at_a_time(
    tiny, architecture, shared_prefixes, tokens_per_pass
):
    folder = tiny(architecture, "llama3")  # whose tokenizer adds the start token itself
    options = {"share_prefixes": shared_prefixes, "tokens_per_pass": tokens_per_pass}
    model = LocalModel.load(ModelSource(folder=folder, plain=True, **options))
    network = AutoModelForCausalLM.from_pretrained(folder)

    def plainly(text):
        logits = network(**model.format.tokenizer(text, return_tensors="pt")).logits[0]
        return torch.distributions.Categorical(logits=logits).entropy().mean().item()

    texts = ["how much", "how much was the rent in 2019 and in the year before", "", "who", "who"]
    expected = list(map(plainly, texts))
    assert model.text_entropies(texts) == pytest.approx(expected, abs=1e-5)
    model.generate([[say("user", "how much was")]], Sampling(3))  # now on stored keys and values
    assert model.text_entropies(texts) == pytest.approx(expected, abs=1e-5)
    gains = information_gains(model, [" How much?", "Who?"], ["Wh-o!", "who"])
    assert gains == pytest.approx([expected[0] - expected[3], 0], abs=1e-5)


def test_a_base_model_continues_plain_text_and_stops_at_a_stop(tiny):
    model = LocalModel.load(ModelSource(folder=tiny("llama", "llama3"), plain=True))
    chat, decode = cues.chat(prompts.MUST_ANSWER, question="Who?"), model.format.tokenizer.decode
    prompt, target = model.format.continuation(chat, "Ada", ends_turn=True)
    assert (decode(prompt), decode(target)) == (f"<s>{chat[0]['content']}", " Ada</s>")
    (whole,) = model.generate([chat], Sampling(12))
    stop = next(letter for letter in whole.text[4:] if letter.isalpha() and letter.isascii())
    (cut,) = model.generate([chat], Sampling(12, stop=(stop,)))
    assert (cut.text, cut.finished) == (whole.text.partition(stop)[0], True)
    assert len(cut.logprobs) < 12


@pytest.fixture
def stages(tmp_path):
    """Three known questions, three that are clear but unknown, and four that are ambiguous."""
    known = [transcript(question(f"known{n}", "gold", "alias"), "alias") for n in range(3)]
    unknown = [transcript(question(f"unknown{n}", "gold")) for n in range(3)]
    vague = [transcript(question(f"vague{n}"), entropy=-n) for n in range(4)]
    gains = zip([*unknown, *vague], [0.9, 0.1, 0, 0.2, 0.3, 0.4, 0.5], strict=True)
    perceived = [Perception(question=item.question, rewrite="", gain=gain) for item, gain in gains]
    write_records(tmp_path / "assessed", known + unknown + vague)
    write_records(tmp_path / "perceived", perceived)
    return tmp_path / "assessed", tmp_path / "perceived"


@pytest.mark.parametrize(
    ("rule", "threshold", "asked_about"),
    [
        ("apa", 0.1, ["unknown0", "vague3", "vague2"]),  # whatever the gold label
        ("apa", 0.4, ["unknown0", "vague3"]),  # strictly above
        ("highest_gain", 0.4, ["vague3", "vague2"]),
        ("lowest_gain", 0.4, ["vague0", "vague1"]),
        ("subset_ent", 0.1, ["vague0", "vague1", "vague2"]),
    ],
)
def test_selection_is_balanced(stages, rule, threshold, asked_about):
    to_answer, to_ask = selection.select(
        rule, Assessment(OpenQAEnv(), stages[0]), stages[1], threshold, 0
    )
    assert [item.question.id for item in to_ask] == asked_about
    assert len(to_answer) == len(to_ask)
    assert rule == "subset_ent" or all(item.question.id.startswith("known") for item in to_answer)


def test_targets_are_first_gold_answers_and_requests(stages, workspace, tmp_path):
    space = workspace()
    selection.demonstrations(space, OpenQAEnv(), "full_set", stages[0], None, None, None, 0)
    replies = [
        example.reply for example in read_records(space.out / "examples.jsonl", Demonstration)
    ]
    assert replies[:6] == ["gold"] * 6
    assert len(replies) == 10 and set(replies[6:]) <= set(prompts.STOCK_REQUESTS)

    selection.preferences(space, OpenQAEnv(), *stages, 0.5, None, 0)
    asking, answering = read_records(space.out / "examples.jsonl", Preference)
    assert environment.has_keyword(asking.chosen) and asking.rejected == "no idea"
    assert answering.chosen == "gold" and environment.has_keyword(answering.rejected)


def test_an_empty_set_names_its_stage_and_a_remedy(stages):
    with pytest.raises(UserError, match=r"Stage 2 .* highest is 0.900. Lower `threshold`"):
        Assessment(OpenQAEnv(), stages[0]).perceived_as_ambiguous(stages[1], math.nextafter(0.9, 1))
    write_records(stages[0], [transcript(question("q", "gold"))])
    with pytest.raises(UserError, match=r"Stage 1 .* Use a larger model"):
        Assessment(OpenQAEnv(), stages[0])


def test_a_rebuilt_set_keeps_only_rewrites_that_pass_the_check(tmp_path, workspace):
    def writer(request):
        prompt = request.body["messages"][0]["content"]
        asked = prompt.split()[-2]
        if prompt.startswith("Rewrite"):
            return chat_response(asked if asked == "a?" else f"Rewritten: vague-{asked}")
        return chat_response("No." if asked == "vague-b?" else "**Yes**")

    write_records(tmp_path / "source", [question(name, "gold") for name in "abcde"])
    space = workspace()
    with serving(writer) as url:
        rebuild(space, ModelSource(endpoint=Endpoint(url=url, model="m")), tmp_path / "source", 2)
    found = [
        (q.text, q.group, q.ambiguous)
        for q in read_records(space.out / "questions.jsonl", Question)
    ]
    assert found == [
        ("c?", "c", False),
        ("vague-c?", "c", True),
        ("d?", "d", False),
        ("vague-d?", "d", True),
    ]


def test_plain_text_is_split_as_sentencepiece_splits_it(tiny, tmp_path):
    words = ["<unk>", "<s>", "</s>", "\u2581who", "who", "\u2581:", ":", "\u2581", "\u2581won"]
    pieces = Tokenizer(Unigram([(word, -1) for word in words], unk_id=0))
    pieces.pre_tokenizer = Metaspace(prepend_scheme="first")
    special = {"bos_token": "<s>", "eos_token": "</s>"}
    PreTrainedTokenizerFast(tokenizer_object=pieces, **special).save_pretrained(tmp_path)
    shutil.copy(tiny() / "config.json", tmp_path)
    plain = PlainFormat(tmp_path)
    assert plain.bare("who won") == (1, 3, 8)
    assert plain.continuation([say("user", "who:")], "won", ends_turn=True) == ((1, 3, 6), (8, 2))
