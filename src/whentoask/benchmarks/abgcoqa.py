"""Abg-CoQA (Guo et al., 2021): questions in a conversation about a passage, with their readings."""

import random
from typing import Any

from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.released import Released

READINGS = "clarification_turn.answers"
THINGS, PLACES = ["kite", "scarf", "lamp", "drum", "map"], ["shed", "attic", "van", "porch", "boat"]
ITEMS_IN = {
    "abgcoqa/coqa_abg_train.json": 7_600,  # seven times the next
    "abgcoqa/coqa_abg_val.json": 1_092,
    "abgcoqa/coqa_abg_test.json": 1_055,
}


class AbgCoqa(Released):
    name = "abgcoqa"
    layout = Layout(
        columns={
            "question": "target_turn.question",
            "ambiguous": "ambiguity",
            "answer": "target_turn.answer",
            "context": "story",
            "history": "history_turns",
            "clarifying_question": ["clarification_turn.question", "clarification_turn_2.question"],
            "reply": f"{READINGS}.clr_ans",
            "answer_after_reply": [f"{READINGS}.org_ans{end}" for end in ("", "_2", "_3")],
            "group": "story",
        },
        ambiguous_when=["ambiguous"],
        slices=["source"],
    )
    sizes_of, tokens, ambiguous = ITEMS_IN, 410, 0.12
    has_readings = True

    def files(self) -> dict[str, str]:
        """A laptop trains on the validation file, which is a seventh of the training one."""
        test, validation = "abgcoqa/coqa_abg_test.json", "abgcoqa/coqa_abg_val.json"
        if self.planner.scale == "laptop":
            return {"train": validation, "test": test}
        return {"train": "abgcoqa/coqa_abg_train.json", "dev": validation, "test": test}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        draw = random.Random(number)
        kept = dict(zip(draw.sample(THINGS, 2), draw.sample(PLACES, 2), strict=True))
        (first, second), ambiguous = kept, number % 3 == 0
        answers = [
            {"clr_ans": f"The {thing}.", **{f"org_ans{end}": place for end in ("", "_2", "_3")}}
            for thing, place in kept.items()
        ]
        asked = {"question": f"Do you mean the {first} or the {second}?", "answers": answers}
        story = " ".join(f"The {thing} is in the {place}." for thing, place in kept.items())
        return {
            "id": f"house{number}|2|0",
            "source": "invented",
            "story": f"House {number} has a {first} and a {second}. {story}",
            "history_turns": [{"question": "What has it?", "answer": f"a {first} and a {second}"}],
            "target_turn": {
                "question": "Where is it?" if ambiguous else f"Where is the {first}?",
                "answer": kept[first],
            },
            "ambiguity": "ambiguous" if ambiguous else "non_ambiguous",
            "clarification_turn": asked if ambiguous else {},
            "clarification_turn_2": {"question": "Which thing?"} if ambiguous else {},
        }


BENCHMARKS = [AbgCoqa]
