"""Questions of our own, in the formats of AmbigQA, SituatedQA and WebQuestions."""

import json
from collections.abc import Iterator
from typing import Any

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace

COUNTRIES = {
    "France": ("Paris", "French"),
    "Italy": ("Rome", "Italian"),
    "Japan": ("Tokyo", "Japanese"),
    "Spain": ("Madrid", "Spanish"),
    "Germany": ("Berlin", "German"),
    "Russia": ("Moscow", "Russian"),
    "Greece": ("Athens", "Greek"),
    "Poland": ("Warsaw", "Polish"),
    "Portugal": ("Lisbon", "Portuguese"),
    "Sweden": ("Stockholm", "Swedish"),
    "Egypt": ("Cairo", "Arabic"),
    "China": ("Beijing", "Chinese"),
    "Norway": ("Oslo", "Norwegian"),
    "Denmark": ("Copenhagen", "Danish"),
    "Hungary": ("Budapest", "Hungarian"),
    "Finland": ("Helsinki", "Finnish"),
}
CLEAR = ("What is the capital of {}?", "Which language is spoken in {}?")
VAGUE = ("Who won the {}?", "When did the {} start?")
EVENTS = ["race", "final", "war", "election", "cup", "prize", "match", "contest", "league", "vote"]
EVENTS_TESTED = ["marathon", "tournament", "regatta", "quiz"]


def write(workspace: Workspace) -> Statistics:
    countries = list(COUNTRIES)
    write_text(workspace.out / "train.json", json.dumps(list(ambigqa(countries[:12], EVENTS))))
    write_text(
        workspace.out / "ambigqa.json", json.dumps(list(ambigqa(countries[12:], EVENTS_TESTED)))
    )
    rows = (json.dumps(row) + "\n" for row in situatedqa(countries[12:]))
    write_text(workspace.out / "situatedqa.json", "".join(rows))
    clear = [
        {"qId": name, "qText": CLEAR[0].format(name), "answers": [capital]}
        for name, (capital, _) in COUNTRIES.items()
    ]
    write_text(workspace.out / "webquestions.json", json.dumps(clear))
    return {"countries": len(countries)}


def ambigqa(countries: list[str], events: list[str]) -> Iterator[dict[str, Any]]:
    for at, (clear, vague) in enumerate(zip(CLEAR, VAGUE, strict=True)):
        for name in countries:
            notes = [{"type": "singleAnswer", "answer": [COUNTRIES[name][at]]}]
            yield {"id": f"{name}-{at}", "question": clear.format(name), "annotations": notes}
        for name in events:
            notes = [{"type": "multipleQAs", "qaPairs": []}]
            yield {"id": f"{name}-{at}", "question": vague.format(name), "annotations": notes}


def situatedqa(countries: list[str]) -> Iterator[dict[str, Any]]:
    for at, question in enumerate(("where does the government sit", "what do people speak")):
        for name in countries:
            edited, answer = f"{question} in {name.lower()}", [COUNTRIES[name][at]]
            yield {"id": at, "question": question, "edited_question": edited, "answer": answer}
