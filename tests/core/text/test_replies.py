"""One reader finds the action and the words of a reply, whoever wrote it and however."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers.server import chat_response, serving
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.benchmarks.items.score import ItemRun
from whentoask.benchmarks.open_qa.environment import OpenQAEnv, as_a_line, contains
from whentoask.benchmarks.open_qa.score import OpenQARun
from whentoask.benchmarks.pacific import reply_use
from whentoask.benchmarks.pacific.data import Dialogue, Gold, PacificQuery
from whentoask.benchmarks.simmc import game
from whentoask.benchmarks.taubench.reward import rating_in
from whentoask.core.files import read_records, write_records
from whentoask.core.text.reasoning import without_reasoning
from whentoask.core.text.replies import read_reply
from whentoask.core.text.verdicts import AMBIGUOUS, CORRECT, verdict
from whentoask.data.predictions import read_predictions
from whentoask.data.records import Clarification, Item, Question
from whentoask.environments.qa.environment import Decision, EvalModels
from whentoask.environments.qa.judge import graded
from whentoask.methods.prompting import SelfAsk
from whentoask.models.chat import ChatFormat
from whentoask.models.connect import as_model, connect
from whentoask.models.interface import Sampling
from whentoask.models.source import Endpoint, ModelSource

ANSWERS = {
    "Answer: Lisbon": "Lisbon",
    "Lisbon": "Lisbon",
    "Clarify: No clarification needed.\nAnswer: Lisbon": "Lisbon",
    "Clarify: None. Answer: Lisbon": "Lisbon",
    "Answer: Lisbon\nClarify: N/A": "Lisbon",
    "Clarify: Not needed. Lisbon": "Lisbon",
    "No need to clarify: it is in Lisbon.": "it is in Lisbon.",
    "Is it Oslo? No. So the answer is Lisbon.": "Lisbon.",
    'I may write "Clarify:" or "Answer:" here.\nAnswer: Lisbon': "Lisbon",
    "Answer: Lisbon\nClarification: that is since 2019.": "Lisbon",
    "Clarify: It could mean two things, so I will say both.\n\nAnswer: Lisbon": "Lisbon",
    "Answer:\n\n- Lisbon\n- **Porto**\n\nThose are all.": "Lisbon | Porto",
    "Answer: They are:\n1. Lisbon\n2. Porto": "Lisbon | Porto",
    "Answer: 5. That is all.": "5. That is all.",
    "Answer: \n2018: $124\n2019: $175": "2018: $124 | 2019: $175",
    "Answer: The total is:\n\n**42**": "42",
    "Answer: Lisbon\nQuestion: And the depot?\nAnswer: Oslo": "Lisbon",
    "**Short answer:** Lisbon\n\n**Long answer:** It moved there.": "Lisbon",
    '{"answer": "Lisbon", "follow_up_question": "Would you like the address?"}': "Lisbon",
    '{"type": "question_answering", "answer": "Lisbon", "clarification": "Since 2019."}': "Lisbon",
    "Lisbon. The answer is based on the second paragraph.": None,
    "It is in Lisbon. How else can I help? Let me know what else you need.": None,
    "It is in Lisbon. If you meant another firm, please specify.": None,
    "总部在里斯本。还有什么可以帮您的吗\uff1f": None,
    "To log in:\n1. Provide your address.\n2. Confirm your password.": None,
    "First, I need to know the total, which is 15. So it is 5.": None,
    "The play is *Who's Afraid of Virginia Woolf?* by Albee.": None,
    "\x1b[32mAnswer: Lisbon\x1b[0m": "Lisbon",
    "Answer: NA": "NA",
    "Answer\uff1aLisbon": "Lisbon",
    "## Answer\nLisbon": "Lisbon",
    "<answer>Lisbon</answer>": "Lisbon",
    '{"answer": "Lisbon"}': "Lisbon",
    '{"question": "Where is it?", "answer": "Lisbon"}': "Lisbon",
    '{"clarify": null, "Final Answer": 1.50}': "1.50",
    '{"needs_clarification": false, "response": "Lisbon"}': "Lisbon",
    'Here it is:\n```json\n{\n  "action": "answer",\n  "content": "Lisbon"\n}\n```': "Lisbon",
    '{"thought": "There is one.", "answer": "Lisbon", "confid': "Lisbon",
    "Lisbon. Is there anything else I can do?": None,
    "It is in Lisbon. Would you like directions?": None,
    "It is in Lisbon. Let me know if you need more.": None,
    "Where is the head office? The head office is in Lisbon.": None,
    "Where is it? Let me see. Lisbon.": None,
    "I need to know the city. The map has it. It lies by the sea. Lisbon.": None,
    'The film is "Who Framed Roger Rabbit?" of 1988.': None,
    "See https://example.org/?city=Lisbon for it.": None,
}
QUESTIONS = {
    "Clarify: Which branch?": "Which branch?",
    "Clarify:\n1. Which branch?\n2. Which day?": "Which branch? Which day?",
    "Clarify: No year was specified.": "No year was specified.",
    "<answer>Which branch do you mean?</answer>": "Which branch do you mean?",
    "<answer>Clarify: Which branch?</answer>": "Which branch?",
    '{"answer": "Clarify: Which branch?"}': "Which branch?",
    'Here: {"needsClarification": true, "question": "Which?", "answer": null} Done.': "Which?",
    '<tool_call>{"name": "ask_user", "arguments": {"q": "Which?"}}</tool_call>': "Which?",
    "It is ambiguous. Please let me know if you mean 2018 or 2019.": None,
    "There are two branches. Do you want the north one?": None,
    'Did you mean "Springfield, Illinois?"': None,
    "For which year? It is not stated.": None,
    "I'm not sure which branch you mean.": None,
    "Clarify: the branch": "the branch",
    "Clarify: Which branch?\nAnswer: Lisbon": "Which branch?",
    "Clarify: Not the head office, but which branch?": "Not the head office, but which branch?",
    "Answer: N/A\nClarify: Which branch?": "Which branch?",
    "Answer: I cannot tell yet.\nClarify: Which branch?": "Which branch?",
    "Clarifying question: Which branch?": "Which branch?",
    "I need one detail before I can answer: which branch?": "which branch?",
    "Clarify\uff1a哪个分店\uff1f": "哪个分店\uff1f",
    '{"clarify": "Which branch?"}': "Which branch?",
    '{"answer": null, "clarifying_question": "Which branch?"}': "Which branch?",
    '{"type": "clarification", "text": "Name the branch."}': "Name the branch.",
    '{"message": "Which branch?"}': "Which branch?",
    "Which branch do you mean? Please let me know.": None,
    "Which branch do you mean? The answer is Lisbon for one of them.": None,
    "Which branch? There are two.": None,
    "Which one?\n1. North\n2. South\n3. East\n4. West": None,
    "There are two branches. Please specify the one that you mean.": None,
    "Sure! Would you like the north branch?": None,
    "There are several. Is it the north one, or something else?": None,
    "你指的是哪个分店\uff1f": None,
    "أي فرع تقصد؟": None,
    "どの支店のことですか。": None,
    "Ποιο κατάστημα εννοείτε;": None,
}
UNREADABLE = ["", " \n", "<think>Answer: Lisbon. Wait, maybe", 'analysisWe need "Answer:"']
UNREADABLE += ["[FILTERED]", '{"city": "Lisbon"}', "Clarify: None", "<|im_end|>"]

# Each has the reasoning and then the reply in its place.
DRESSES = [
    "<think>{0}</think>\n\n{1}",
    "{0}\n</think>\n{1}",
    "<THINKING>{0}</THINKING>{1}",
    "[THINK]{0}[/THINK]{1}</s>",
    "{1}\n<reasoning>{0}</reasoning>",
    "analysis{0}assistantfinal{1}",
    "<|channel|>analysis<|message|>{0}<|end|><|start|>assistant<|channel|>final<|message|>{1}"
    "<|return|>",
    "<|channel>thought\n{0}<channel|>{1}<turn|>",
    "<|im_start|>assistant\n<think>{0}</think>{1}<|im_end|>\n<|im_start|>user\n{0}",
    "<|im_start|>user\n{0}<|im_end|>\n<|im_start|>assistant\n{1}<|im_end|><|endoftext|>",
    "{1}<|eot_id|>{0}",
]
REPLIES = st.sampled_from([*ANSWERS, *QUESTIONS, "", "Yes", "No.", "It wasn't ambiguous."])
THOUGHTS = st.lists(
    st.sampled_from([*ANSWERS, *QUESTIONS, "yes", "ambiguous", "\n"])
    | st.text('ab ?:{}"', max_size=8),
    max_size=4,
).map(" ".join)


@pytest.mark.parametrize(("said", "body"), [*ANSWERS.items(), *QUESTIONS.items()])
def test_the_action_is_found_with_or_without_a_label(said, body):
    assert read_reply(said)[:2] == (said in QUESTIONS, body or said)


@pytest.mark.parametrize("said", UNREADABLE)
def test_an_unreadable_reply_is_neither_a_question_nor_an_answer(said):
    assert read_reply(said) == (False, "", False)
    assert not item("a", answers=[], decision_only=True).is_met_by(said)


@pytest.mark.parametrize(
    "said", ["analysis of variance", "final: 3", " 5 < 7 | 8 > 6\n", "<b>x</b>"]
)
def test_a_text_without_markers_is_left_as_it_is(said):
    assert without_reasoning(said) == said


def test_apas_rules_get_a_chat_models_answer_or_all_of_its_request():
    said = {
        "Sure!\n\nIt is Paris.\nEnjoy it.": "It is Paris.",
        "Great Britain\nYes": "Great Britain",
    }
    said |= {"Tricky!\n\nIt is ambiguous.": "Tricky! It is ambiguous.", "<think>Paris": "."}
    said |= {"Well.\nAnswer: Paris": "Paris", '{"clarify": "Which?"}': "Clarify: Which?"}
    assert {text: as_a_line(text) for text in said} == said
    assert contains("Shakespeare's, 1939-1945", ["Shakespeare"]) and contains("1939-1945", ["1945"])


def test_an_answer_that_starts_on_a_second_line_counts_where_the_reply_is_used(
    workspace, tmp_path, monkeypatch
):
    gold = Gold(answer=["Oslo", "Rome"], answer_type="multi-span", scale="")
    asked = Clarification(question="Which year?", reply="2019")
    query = PacificQuery(
        id="q", question="Where?", self_contained="", clarification=asked, gold=gold
    )
    dialogue = Dialogue(id="d", paragraphs=[], table=[], queries=[query])
    write_records(tmp_path / "dialogues.jsonl", [dialogue])
    monkeypatch.setattr(
        reply_use, "connect", lambda _: as_model(lambda _: "Answer:\n- Oslo\n- Rome")
    )
    reply_use.predict(space := workspace(), ModelSource(), tmp_path / "dialogues.jsonl", 32, 4)
    attempts = read_records(space.out / "attempts.jsonl", reply_use.Attempt)
    assert [attempt.is_right for attempt in attempts] == [True] * 4


def test_the_game_reads_its_moves_by_the_same_reader():
    assert game.parse_action("<think>Ask: the size?</think>Answer: 12<|im_end|>").choice == 12
    assert game.parse_action('{"ask": "What size?"}').question == "size"
    assert game.parse_action("Is it the size of 12\uff1f").question == "size"
    assert game.parse_action("Ask: N/A\nAnswer: 3\nAsk: none").choice == 3


@pytest.mark.parametrize(
    ("quality", "meaning", "texts"),
    [
        (AMBIGUOUS, True, ["Ambiguous.", "Yes", "It's not clear.", "No, it is ambiguous."]),
        (AMBIGUOUS, True, ["Ambiguous. It would be clear with a year.", '{"ambiguous": true}']),
        (AMBIGUOUS, True, ["It might be ambiguous", "It could be considered ambiguous."]),
        (AMBIGUOUS, True, ["Ambiguous or unambiguous? Ambiguous", "It is not unambiguous"]),
        (AMBIGUOUS, False, ["It wasn't ambiguous.", "I don\u2019t think it was ambiguous", "No."]),
        (AMBIGUOUS, False, ["Not at all ambiguous", "Non-ambiguous", "Yes. It was unambiguous."]),
        (AMBIGUOUS, False, ["There was no ambiguity.", "Ambiguous: no", "**Unambiguous**"]),
        (AMBIGUOUS, False, ["It seems vague. But it is unambiguous.", '{"verdict": "clear"}']),
        (AMBIGUOUS, None, ["Lisbon", "", "It is clear. It is vague.", "<think>Ambiguous"]),
        (AMBIGUOUS, None, ["I was made to always give clear and short replies."]),
        (CORRECT, False, ["No. The final answer is yes.", "No\nAnswer: Yes", "No match.", "0"]),
        (CORRECT, False, ["The unit is right but the number is wrong.", "It does not match."]),
        (CORRECT, None, ["Partially correct.", "Yes and no.", "The reference is correct."]),
        (CORRECT, True, ["Yes", "**yes**, no doubt", "The answer is correct.", "Correct"]),
        (
            CORRECT,
            True,
            ["No figure differs.\n\nVerdict: yes", '{"correct": true}', "Both agree.\nYes"],
        ),
        (CORRECT, False, ["No, the correct answer is Oslo.", "It is not right.", "Incorrect."]),
        (CORRECT, False, ["Yes, there is a city.\nFinal answer: no", "<think>Yes</think>No"]),
        (CORRECT, False, ['{"reason": "yes, it differs", "verdict": "no"}', "No it is not"]),
        (CORRECT, None, ["Let me compare the two", "The correct answer is Oslo", "Yes or no?"]),
    ],
)
def test_a_verdict_is_read_with_its_denials(quality, meaning, texts):
    assert {text: verdict(text, quality) for text in texts} == dict.fromkeys(texts, meaning)


def test_a_rating_is_told_from_the_other_numbers_of_a_reply():
    said = {"0.8": 0.8, "On a scale from 0 to 1, about 0.3.": 0.3, "0.9/1": 0.9, "1": 1}
    said |= {"1. It names 2 orders.\nRating: 0.5": 0.5, "7": None, "0.2 or so, or 0.4": 0.2}
    said |= {"Between 0.2 and 0.4": None, "Helpful": None, "0.8. It asks for 2 ids.": 0.8}
    assert {text: rating_in(text) for text in said} == said


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*ANSWERS, *QUESTIONS, *UNREADABLE, *DRESSES]) | st.text()).map(
        "".join
    )
)
def test_any_text_can_be_read_and_nothing_more_comes_off_a_second_time(text):
    assert read_reply(without_reasoning(text)) == read_reply(text)
    assert verdict(text, CORRECT) == verdict(without_reasoning(text), CORRECT)


def test_the_reader_agrees_with_the_recorded_first_turns_of_four_models(shared):
    turns = [
        json.loads(line)["actions"][1]
        for file in (shared / "data/in3/records").glob("*.jsonl")
        for line in file.read_text().splitlines()
    ]
    agreed = [read_reply(turn["content"]).asks == (turn["type"] == "response") for turn in turns]
    assert len(agreed) == 432 and sum(agreed) >= 0.97 * 432


def item(name, answers=("Lisbon",), **fields):
    words = {"question": "Where is the office?", "self_contained": "Where is the head office?"}
    return Item(id=name, group=name, context="", answers=list(answers), **words, **fields)


ITEMS = [item("a"), item("b", clarification=Clarification(question="Which branch?", reply="North"))]
QUIZ = [
    Question(id=name, group=name, text="Where is it?", ambiguous=name == "b", answers=answers)
    for name, answers in (("a", ["Lisbon"]), ("b", []))
]


@pytest.fixture(scope="module")
def sources(tiny):
    """A local model, an endpoint and a function, which all write what `script.reply` returns."""
    script = SimpleNamespace(reply=None)
    local = connect(ModelSource(folder=tiny()))
    tokenizer = local.format.tokenizer

    def generate_tokens(prompts, sampling):
        for prompt in prompts:
            is_first = tokenizer.decode(prompt).count("<|im_start|>user") == 1
            tokens = [*tokenizer.encode(script.reply(is_first)), local.format.end_of_turn]
            yield SimpleNamespace(tokens=tokens, logprobs=[0.0])

    def reply(chat):
        return script.reply(sum(turn["role"] == "user" for turn in chat) == 1)

    local.generate_tokens, local.can_steer = generate_tokens, False
    with serving(lambda request: chat_response(reply(request.body["messages"]))) as url:
        served = connect(ModelSource(endpoint=Endpoint(url=url, model="m")))
        models = [local, served, as_model(reply)]
        script.reply = lambda _: "Hello"  # so that none is taken to be broken
        for model in models:
            model.generate([[{"role": "user", "content": "Hello"}]], Sampling(8))
        yield script, models


def outcomes(environment, kind, transcripts):
    run = kind(model="m", method="m", variant="", seed=0, environment=environment, sets={})
    found = (run.outcome("d", transcript, Decision()) for transcript in transcripts)
    return [outcome.model_dump(exclude={"confidence"}) for outcome in found]


def through_every_source(sources, first, second, writes_specials):
    """Yield the outcomes of two benchmarks, and the verdicts of a judge and of Self-Ask."""
    script, (local, *others) = sources
    script.reply = lambda is_first: first if is_first else second
    for model in others if writes_specials else [local, *others]:
        models = EvalModels(model, Sampling(8))
        played = outcomes(ItemEnv(), ItemRun, ItemEnv().play(models, ITEMS, prompted=True))
        yield "items", played
        yield (
            "quiz",
            outcomes(OpenQAEnv(), OpenQARun, OpenQAEnv().play(models, QUIZ, prompted=True)),
        )
        yield "judge", graded(model, ItemEnv(), [(ITEMS[0], "Answer: Oslo")])[0].correct
        (reflected,) = SelfAsk().play(OpenQAEnv(), models, QUIZ[:1])
        yield "self_ask", SelfAsk().decide(OpenQAEnv(), reflected)
    asks = read_reply(first).asks
    rows = [{"id": name, "output": first} | ({"answer": second} if asks else {}) for name in "ab"]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    given = read_predictions(Path("mine.jsonl"), "ab", partial=False)[0]
    for environment, kind, records in (
        (ItemEnv(), ItemRun, ITEMS),
        (OpenQAEnv(), OpenQARun, QUIZ),
    ):
        write_records(Path("records.jsonl"), records)
        starts = environment.starts(Path("records.jsonl"), None)
        transcripts = [environment.transcribed(start, given[start.item]) for start in starts]
        yield environment.name, outcomes(environment, kind, transcripts)


@settings(derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))
@given(REPLIES, THOUGHTS, st.sampled_from(DRESSES))
def test_one_reply_gets_one_outcome_from_every_source_whatever_reasoning_it_has(
    sources, tmp_path, monkeypatch, reply, thought, dress
):
    monkeypatch.chdir(tmp_path)
    bare = list(through_every_source(sources, reply, "Answer: Lisbon", writes_specials=False))
    first, second = (dress.format(thought, text) for text in (reply, "Answer: Lisbon"))
    # A local model stops at its own end token, so it never writes what follows one.
    goes_on = dress.endswith("{0}") or dress.startswith("<|im_start|>")
    if not reply and dress.endswith("{0}"):  # an end token before any text is only padding
        return
    expected = dict(bare)
    for kind, found in [*bare, *through_every_source(sources, first, second, goes_on)]:
        assert found == expected[kind]
    assert [outcome["asked"] for outcome in expected["items"]] == [reply in QUESTIONS] * 2


def test_reasoning_that_special_tokens_or_the_template_open_comes_off_too(tiny, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny())
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    tokenizer.chat_template += "{% if add_generation_prompt %}<think>\n{% endif %}"
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_bytes((tiny() / "config.json").read_bytes())
    form = ChatFormat(tmp_path)
    assert form.decode(tokenizer.encode("[THINK]Answer: 1[/THINK]Answer: 2<s>")) == "Answer: 2"
    assert (form.opened_reasoning, ChatFormat(tiny()).opened_reasoning) == ("<think>", "")
