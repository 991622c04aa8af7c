"""IN3 (Qian et al., 2024): tasks for an agent, most of them vague, with their missing details."""

from typing import Any

from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.released import Released
from whentoask.planning.workload import Length

EVENTS = ["picnic", "concert", "quiz", "hike", "dinner", "fair", "workshop"]


class In3(Released):
    name = "in3"
    layout = Layout(
        columns={
            "question": "task",
            "ambiguous": "vague",
            "clarifying_question": "missing_details.inquiry",
        }
    )
    sizes_of, tokens, ambiguous = {"train": 1_036, "dev": 183, "test": 108}, 22, 0.8
    reply = Length(10, 20)

    def files(self) -> dict[str, str]:
        return {"train": "in3/train.jsonl", "test": "in3/test.jsonl"}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        task, vague = f"Plan the {EVENTS[number % len(EVENTS)]} of club {number}", number % 4 > 0
        details = [{"inquiry": "On which day is it?"}, {"inquiry": "How many guests will come?"}]
        return {
            "task": task + ("." if vague else f" for {number + 8} guests on Friday."),
            "vague": vague,
            "missing_details": details * vague,
        }


BENCHMARKS = [In3]
