"""Invented games, in the format of the recorded ones."""

import io
import json
import random
import tarfile
from pathlib import Path
from typing import Any

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.grids.language import describe, telling_cell

GAMES, ROUNDS = 60, 30
SPREAD = {"FAR": (180, 180), "SPLIT": (180, 25), "CLOSE": (25, 25)}  # of two distractors' hues


def write(workspace: Workspace) -> Statistics:
    write_games(workspace.out / "games.tar", [f"demo-{game}" for game in range(GAMES)], ROUNDS)
    return {"games": GAMES}


def write_games(path: Path, games: list[str], rounds: int) -> None:
    with tarfile.open(path, "w") as archive:
        for game in games:
            draw = random.Random(game)
            records = [_record(number + 1, draw) for number in range(rounds)]
            content = json.dumps({"gameid": game, "records": records}).encode()
            member = tarfile.TarInfo(f"raw/1/{game}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _record(number: int, draw: random.Random) -> dict[str, Any]:
    condition = list(SPREAD)[number % 3]
    target = [(draw.randrange(360), draw.randrange(100), 50) for _ in range(9)]
    others = [
        [((hue + draw.randint(-spread, spread)) % 360, vivid, 50) for hue, vivid, _ in target]
        for spread in SPREAD[condition]
    ]
    order = draw.sample(range(3), 3)
    state = {
        "objs": [{"shapes": [{"color": cell} for cell in grid]} for grid in (target, *others)],
        "target": 0,
        "listenerOrder": order,
        "condition": {"name": condition},
    }
    said = describe(target, telling_cell(target, others))
    clicked = order.index(0 if draw.random() < 0.9 else 1)
    events = [
        {"eventType": "utterance", "sender": "speaker", "contents": said},
        {"eventType": "state", "state": state},
        {"eventType": "action", "action": {"lClicked": clicked}},
    ]
    return {"roundNum": number, "events": events}
