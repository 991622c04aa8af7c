"""The items behind the numbers of report.html, where a run's transcripts are at hand."""

import json
from collections.abc import Iterable
from typing import Any

from whentoask.report.study_results import StudyResults
from whentoask.report.transcripts import faults_of, spoken, transcripts_of

MOST_ITEMS = 100  # behind one number, so that the page stays a few megabytes


def items_behind(results: StudyResults, cells: Iterable[str]) -> dict[str, Any]:
    """For each cell, the first seed's items. Texts repeat, so each is stored once and numbered."""
    texts: dict[str, int] = {}
    found: dict[str, Any] = {}
    read: dict[tuple, dict] = {}
    for cell in dict.fromkeys(filter(None, cells)) if (results.root / "runs").exists() else ():
        *arm, part = json.loads(cell)
        if (rows := results.rows(*arm)).empty:
            continue
        rows = rows[rows["seed"] == rows["seed"].min()]
        if (key := tuple(arm)) not in read:
            read[key] = {
                item: chat
                for _, said in transcripts_of(results, rows)
                for item, chat in said.items()
            }
        rows = results.in_slice(rows.assign(faults=faults_of(results, rows)), part)
        items = [
            {
                "id": row.item,
                "asked": bool(row.asked),
                "faults": row.faults,
                "turns": [
                    [turn["role"], texts.setdefault(spoken(turn), len(texts))]
                    for turn in read[key][row.item]
                ],
            }
            for row in rows.head(MOST_ITEMS).itertuples()
            if row.item in read[key]
        ]
        if items:
            title = ", ".join(filter(None, [*arm, f"{part} items", f"seed {rows['seed'].iloc[0]}"]))
            wrong = int((rows["faults"] != "").sum())
            found[cell] = {"title": title, "total": len(rows), "wrong": wrong, "items": items}
    return {"cells": found, "texts": list(texts)}
