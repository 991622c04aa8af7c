"""An invented shop, in the formats of SIMMC 2.1."""

import json
import random
import zipfile
from pathlib import Path
from typing import Any

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace

SCENES, OBJECTS = 40, 6
BRANDS = ("Alder", "Birch", "Cedar")
CATALOGUES = {
    "fashion": {
        f"coat_{at}": {
            "availableSizes": ["S", "M"][: 1 + at // 3],
            "brand": BRANDS[at % 3],
            "customerReview": 4.0,
            "price": 20 + 10 * (at % 2),
            "size": "S",
            "color": "green",
        }
        for at in range(4)
    },
    "furniture": {
        f"lamp_{at}": {"brand": BRANDS[at], "price": "$40", "customerRating": 3.5, "color": "red"}
        for at in range(2)
    },
}


def write(workspace: Workspace) -> Statistics:
    write_shop(workspace.out, range(SCENES))
    return {"scenes": SCENES}


def write_shop(folder: Path, numbers: range) -> None:
    for domain, catalogue in CATALOGUES.items():
        write_text(folder / f"{domain}_prefab_metadata_all.json", json.dumps(catalogue))
    with zipfile.ZipFile(folder / "scenes.zip", "w") as archive:
        for number in numbers:
            member = zipfile.ZipInfo(f"public/shop_{number}_scene.json")  # with a fixed date
            archive.writestr(member, json.dumps({"scenes": [_scene(number)]}))
    dialogues = {"dialogue_data": [_dialogue(number) for number in numbers]}
    write_text(folder / "dialogues.json", json.dumps(dialogues))


def _domain(number: int) -> str:
    return "furniture" if number % 5 == 4 else "fashion"


def _scene(number: int) -> dict[str, Any]:
    """Invent a scene with two shelves of three items."""
    draw = random.Random(number)
    objects = [
        {
            "index": index,
            "prefab_path": draw.choice(list(CATALOGUES[_domain(number)])),
            "bbox": [100 * (index % 3), 100 * (index // 3), 80, 40],
        }
        for index in range(OBJECTS)
    ]
    relationships = {
        "left": {index: [index - 1] for index in range(OBJECTS) if index % 3},
        "right": {index: [index + 1] for index in range(OBJECTS) if index % 3 < 2},
        "up": {index: [index - 3] for index in range(3, OBJECTS)},
        "down": {index: [index + 3] for index in range(3)},
    }
    return {"objects": objects, "relationships": relationships}


def _dialogue(number: int) -> dict[str, Any]:
    draw = random.Random(f"dialogue {number}")
    candidates = draw.sample(range(OBJECTS), draw.choice((2, 2, 3, 5)))
    turns = [
        _turn(0, "Who makes that?", candidates=candidates, request_slots=["brand"]),
        _turn(1, "I mean this one.", objects=candidates[:1]),
    ]
    scenes = {"0": f"shop_{number}"}
    return {
        "dialogue_idx": number,
        "domain": _domain(number),
        "scene_ids": scenes,
        "dialogue": turns,
    }


def _turn(at: int, text: str, candidates: list[int] | None = None, **notes: list) -> dict[str, Any]:
    return {
        "turn_idx": at,
        "transcript": text,
        "transcript_annotated": {
            "act_attributes": notes,
            "disambiguation_label": int(bool(candidates)),
            "disambiguation_candidates": candidates or [],
        },
        "system_transcript": "Which do you mean?" if candidates else "Here it is.",
        "system_transcript_annotated": {"act_attributes": {}},
    }
