"""How methods and numbers are written, wherever they appear."""

import math
from collections.abc import Iterable

METHODS = {
    "base": "Base",
    "no_instruction": "No instruction",
    "answer_at_once": "Told to answer",
    "one_question": "Told to ask once",
    "ask_if_unsure": "Ask if unsure",
    "procot": "ProCoT",
    "sft": "SFT",
    "sft_uncalibrated": "SFT, uncalibrated",
    "dpo": "DPO",
    "grpo": "GRPO",
    "archer": "ArCHer",
    "bace": "BACE",
    "direct": "Direct",
    "ambig_aware": "Ambig-aware",
    "sample_rep": "Sample-Rep",
    "self_ask": "Self-Ask",
    "subset_rand": "Subset-Rand",
    "subset_ent": "Subset-Ent",
    "full_set": "Full-set",
    "honesty_tuned": "Honesty-tuned",
    "apa_fixed": "APA-Fixed",
    "apa_gen": "APA-Gen",
    "apa_dpo": "APA + DPO",
    "baseline": "Baseline",
    "msp": "MSP",
    "clarification": "May ask",
    "follow_up": "After a reply",
    "human": "Human listeners",
    "no_clarifier": "No clarifier",
    "untrained": "Untrained clarifier",
    "likelihood_only": "Likelihood only",
    "llm_judge": "Model as judge",
    "infogain": "Information gain",
    "full_intent": "Full intent",
    "missing_fact": "Draws out a missing fact",
    "other_goals_fact": "Gets another goal's fact",
    "unanswered": "Specific, but unanswered",
    "catch_all": "Catch-all question",
    "do_nothing": "Do nothing",
    "never_ask": "Never ask",
    "ask_once": "Ask once",
    "always_ask": "Always ask",
    "random_ask": "Ask at random",
    "rule": "Rule, no model",
    "oracle": "Ask when needed",
    "optimal": "Reward-optimal",
}
TRIVIAL = ("never_ask", "ask_once", "always_ask", "random_ask", "rule", "oracle", "optimal")
# What a method must beat: policies that decide without a model, and without the item's label.
BARS_TO_CLEAR = (
    "do_nothing",
    "never_ask",
    "direct",
    "no_clarifier",
    "ask_once",
    "always_ask",
    "random_ask",
    "rule",
)
VERDICTS = ("reproduced", "supported", "contradicted", "inconclusive", "not run")
SOURCES = {
    "verified": "checked against the authors' own material",
    "summary": "from a summary of the paper",
    "third_party": "from third-party notes on the paper",
    "ours": "our own claim",
}
NOTHING = "\N{EN DASH}"


def number(value: float) -> str:
    return NOTHING if math.isnan(value) else f"{value:z.2f}"


def with_interval(value: float, low: float, high: float) -> str:
    return NOTHING if math.isnan(value) else f"{number(value)} [{number(low)}, {number(high)}]"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
