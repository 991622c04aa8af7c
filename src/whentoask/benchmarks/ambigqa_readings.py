"""AmbigQA (Min et al., 2020) in two steps: the user replies with one of the question's readings."""

from typing import Any

from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.released import Released

CITIES = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Peru": "Lima"}


class AmbigQaReadings(Released):
    name = "ambigqa_readings"
    layout = Layout(columns={"reply": "readings.question", "answer_after_reply": "readings.answer"})
    sizes_of, tokens, ambiguous = {"train": 8_500, "dev": 1_500, "test": 2_002}, 18, 0.5
    has_readings = True

    def files(self) -> dict[str, str]:
        return {"train": "ambigqa/train_light.json", "test": "ambigqa/dev_light.json"}

    @staticmethod
    def flattened(row: dict[str, Any]) -> dict[str, Any]:
        """As in the `apa` study, it is ambiguous if any annotator found several readings."""
        notes = row["annotations"]
        several = [note["qapairs"] for note in notes if note["type"] == "multipleQAs"]
        answers = [answer for note in notes for answer in note.get("answer", ()) if not several]
        pairs = several[0] if several else []
        readings = [pair | {"question": pair["question"].partition("|")[0]} for pair in pairs]
        return row | {"ambiguous": bool(several), "answer": answers, "readings": readings}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        pairs = [
            {"question": f"Where was summit {number} in {country}?", "answer": [city]}
            for country, city in [*CITIES.items()][number % 4 :][:2]
        ]
        if number % 2:
            notes = {"type": "multipleQAs", "qaPairs": pairs}
            question = f"Where was summit {number}?"
        else:
            notes = {"type": "singleAnswer", "answer": pairs[0]["answer"]}
            question = str(pairs[0]["question"])
        return {"id": f"summit-{number}", "question": question, "annotations": [notes]}


BENCHMARKS = [AmbigQaReadings]
