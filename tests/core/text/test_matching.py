"""A right answer scores however a chat model dresses it, and a wrong one never does."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whentoask.benchmarks.pacific.data import Gold, read_dialogues
from whentoask.benchmarks.pacific.environment import answering, official_score
from whentoask.benchmarks.simmc import game
from whentoask.core.text.matching import equals
from whentoask.core.text.replies import read_reply
from whentoask.core.text.words import words
from whentoask.data.records import Clarification, Item
from whentoask.environments.qa.quality import quality_of

STYLES = [
    "Answer: {}",
    "**Answer: {}**",
    "**Answer:** {}",
    "**Answer**: **{}**",
    "*Answer: {}*",
    "### Final answer: {}",
    "`Answer: {}`",
    "Answer: `{}`",
    "Answer:\n```\n{}\n```",
    r"Answer: \boxed{{{}}}",
    r"The table gives 7 and 9, so $\boxed{{{}}}$.",
    "The row for 2019 has 7.\n\nAnswer: {}\n\nI hope that this helps.",
    "My first answer: 7. But that is for 2018. **Answer: {}**",
    "Answer: let me look.\nThe row has 7.\nFinal answer: {}",
]


def dressed(gold):
    """Yield the gold answer in each style, with either form of its unit and of a minus."""
    plain = answering(gold).removeprefix("Answer: ")
    in_words = plain.replace(f"[{gold.scale}]", gold.scale)
    for body in {plain, in_words}:
        signed = "\N{MINUS SIGN}" + body[1:] if body.startswith("-") else body
        yield from (style.format(form) for style in STYLES for form in {body, signed})


@pytest.mark.slow
def test_every_gold_answer_of_pacific_scores_in_every_style(shared):
    dialogues, _ = read_dialogues(shared / "data/pacific/validation.json")
    golds = [query.gold for dialogue in dialogues for query in dialogue.queries]
    assert len(golds) == 1662
    assert [
        said for gold in golds for said in dressed(gold) if not official_score(said, gold)[0]
    ] == []


CENTS = st.integers(-(10**7), 10**7)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(CENTS, CENTS, st.sampled_from(["", "thousand", "million", "percent"]))
def test_a_wrong_number_never_scores(right, other, scale):
    def gold(cents):
        return Gold(answer=cents / 100, answer_type="arithmetic", scale=scale)

    assert all(official_score(said, gold(right))[0] for said in dressed(gold(right)))
    for wrong in {other, -right, right + 1, 10 * right} - {right}:
        assert not any(official_score(said, gold(right))[0] for said in dressed(gold(wrong)))
        assert not any(item(f"{right / 100}").is_met_by(said) for said in dressed(gold(wrong)))


@pytest.mark.parametrize("style", STYLES[:8])
def test_a_question_and_a_move_are_read_in_the_same_way(style):
    asking = style.replace("Answer", "Clarify").replace("answer", "clarify").format("Which year?")
    assert read_reply(asking) == (True, "Which year?", True)
    assert game.parse_action(style.format(12)).choice == 12


def item(answer, question=""):
    fields = dict.fromkeys(["id", "group", "context"], "")
    return Item(**fields, question=question, self_contained=question, answers=[answer])


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("007", "The code is 007."),
        ("NA", "na"),
        ("1,000", "$1,000"),
        ("1,000", "1000"),
        ("-3.2", "\N{MINUS SIGN}3.2"),
        ("8", "The train leaves at 8 o'clock."),
        ("The Beatles", "Beatles"),
        ("St. Louis", "St Louis"),
        ("St. Louis", "It is in St. Louis."),
        ("U.S.", "the US"),
        ("O'Neil", "O\N{RIGHT SINGLE QUOTATION MARK}Neil"),
        ("Zürich", "Zu\N{COMBINING DIAERESIS}rich"),
        ("Paris", "The capital of France is Paris."),
        ("B", "(B) is a better choice"),
        ("A", "A"),
        ("no", "No, it is closed on Sundays."),
    ],
)
def test_an_answer_counts_by_the_usual_normalisation(answer, said):
    assert item(answer).is_met_by(f"Answer: {said}")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("007", "7"),
        ("8", "\N{MINUS SIGN}8"),
        ("8", "not 8"),
        ("8", "8 or 9"),
        ("8", "7, 8, 9"),
        ("5", "-5, 1.5, 15 or 5,000"),
        ("5", ".5, 1/5, 5/6 or 5-7"),
        ("NA", "banana"),
        ("C", "C++"),
        ("A", "B is a better choice"),
        ("no", "Yes, there is no doubt"),
        ("yes", "yes or no"),
        ("red", "red green blue"),
        ("red", "green, red and blue"),
        ("red", "It is green. It is red."),
        ("red", "It isn't red"),
    ],
)
def test_a_denial_a_list_and_a_near_miss_do_not(answer, said):
    assert not item(answer, "Is it red or green?").is_met_by(f"Answer: {said}")


def test_a_question_is_no_answer_and_token_f1_gives_part_credit():
    assert not item("4").is_met_by("Clarify: 4?")
    assert item("the red kite").f1_of("Answer: a big red bird") == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("दिल", "दिल।"),
        ("ข้าว", "ข้าว"),
        ("北京", "答案是北京。上海更大。"),
        ("東京", "東京です。"),
        ("42", "42台"),
        ("42", "42개"),
        ("42", "٤٢"),
        ("42", "\uff14\uff12"),
        ("1520", "$1,520.00"),
        ("0.5", ".50"),
        ("1.5", "1,5"),
        ("100000", "1,00,000"),
        ("1520", "1\N{NARROW NO-BREAK SPACE}520"),
        ("1e-05", "0.00001"),
        ("18.0", "18"),
        ("Vitamin A", "vitamin a"),
        ("Vitamin A deficiency", "a vitamin a deficiency"),
        ("a kite", "It is a kite."),
        ("A", "A is right"),
        ("A", "A) Lisbon"),
        ("B", "Option B"),
        ("buy car", "Buy a car"),
        ("J. K. Rowling", "It was J.K. Rowling."),
        ("1990\N{EN DASH}1995", "1990-1995"),
        ("5 km", "5km"),
        ("서울", "서울입니다."),
        ("Lisboa", "Respuesta: Lisboa"),
        ("Lisbon", "Sure! It is Lisbon."),
        ("İstanbul", "istanbul"),
        ("Straße", "STRASSE"),
        ("كتاب", "كِتَاب"),
    ],
)
def test_an_answer_counts_in_any_script(answer, said):
    assert item(answer, "Which one is right?").is_met_by(f"Answer: {said}")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("दिल", "दाल"),
        ("ข้าว", "ข่าว"),
        ("ข้าว", "ข้าวโพด"),
        ("புல்", "பால்"),
        ("عِلْم", "عَلَم"),
        ("北京", "不是北京"),
        ("北京", "北京大学"),
        ("42", "42台或43台"),
        ("3", "3万"),
        ("5", "less than 5"),
        ("no", "No idea"),
        ("100", "1"),
        ("100", "1.00"),
        ("102", "10²"),
        ("1.2.0", "1.2"),
        ("B", "A, B"),
        ("B", "B, A"),
        ("B", "B and C"),
        ("Vitamin A", "Vitamin"),
        ("Vitamin", "Vitamin A"),
        ("Vitamin A deficiency", "vitamin deficiency"),
    ],
)
def test_a_mark_a_digit_or_a_letter_makes_another_answer(answer, said):
    assert not item(answer, "Which one, and why?").is_met_by(f"Answer: {said}")


@pytest.mark.parametrize(
    ("question", "form", "is_a_version"),
    [
        ("What does it need?", "Python {}", True),
        ("What does it need?", "iOS {}", True),
        ("What does it need?", "Ubuntu {} LTS", True),
        ("What does it need?", "v{}", True),
        ("Where is it said?", "section {}", True),
        ("Which version does it need?", "{}", True),
        ("What is the oldest Python release that works?", "{}", True),
        ("What does the new version cost?", "{}", False),
        ("What is the total in section 2?", "{}", False),
        ("What is the figure for 2019?", "{}", False),
        ("What does it cost?", "USD {}", False),
        ("What does it cost?", "About {}", False),
        ("How did sales change?", "Rose {}%", False),
        ("How far is it?", "Roughly {} km", False),
    ],
)
def test_trailing_zeros_count_in_a_version_and_not_in_an_amount(question, form, is_a_version):
    for answer, said in product(["3.10", "3.1"], repeat=2):
        asked, reply = item(form.format(answer), question), f"Answer: {form.format(said)}"
        is_right = answer == said or not is_a_version
        assert asked.is_met_by(reply) == is_right == (asked.f1_of(reply) == 1)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(CENTS, CENTS, st.sampled_from(["{:.2f}", "{:,.4f}", "${:,.2f}"]))
def test_two_numbers_match_just_if_they_are_equal(cents, other, form):
    for said in (cents, other, 10 * cents, -cents):
        written = form.format(said / 100).replace("$-", "-$")
        assert equals(written, str(cents / 100)) == (said == cents)


def test_the_quality_of_a_question_is_measured_in_words_without_spaces():
    query = item("", "营业时间是几点")
    query.clarification = Clarification(question="你指的是哪个分店", reply=None)
    found = quality_of(query, "Clarify: 请问你指的是哪个分店")
    gold = len(words(query.clarification.question))
    assert found["on_target"] and found["similarity"] == pytest.approx(2 * gold / (2 * gold + 1))
    assert gold > 3 and not quality_of(query, "Clarify: 请问你指的是哪个")["on_target"]
