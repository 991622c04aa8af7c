"""McDowell and Goodman's recorded games as rounds, in folds by game, and the demo's games."""

import io
import json
import random
import re
import tarfile
from collections.abc import Iterator
from itertools import chain, dropwhile, takewhile, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from whentoask.benchmarks.colorgrid.game import Colour, Round, describe, telling_cell
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, OddRows, parse_row
from whentoask.planning.audit import Auditable, Labelled

# Very probably the paper's subset: the first 500 rounds of the games whose ids start like this.
SUBSET = "4147-9d95 3514-6cfc 1813-732c 0067-e57d 1844-2a44 1009-21dc 1204-b623 7115-f568 8762-e53d"
SUBSET_ROUNDS = 500
LARGEST_GAME = 10_000_000  # bytes; real ones have under a fiftieth of that
_GAME_FILE = re.compile(r"raw/\d+/[^/.]+$")


def fold(
    workspace: Workspace, archive: Path, skip: int, take: int | None, rounds: int | None
) -> Statistics:
    """Write `rounds` rounds (or all), spread evenly over `take` games after the first `skip`.

    The games of the paper's subset are in no fold, so that nothing tested on them trains on them.
    """
    odd = OddRows()
    games = read_games(archive, odd)
    others = shuffled(name for name in games if name[:9] not in SUBSET.split())
    if skip + (take or 1) > len(others):
        raise UserError(f"The folds need {skip + (take or 1)} games, but there are {len(others)}.")
    by_game = [shuffled(games[name], lambda recorded: recorded.id) for name in others[skip:][:take]]
    spread = [recorded for turn in zip_longest(*by_game) for recorded in turn if recorded]
    return _write(workspace, spread[:rounds], games) | odd.statistics


def subset(workspace: Workspace, archive: Path) -> Statistics:
    odd = OddRows()
    games = read_games(archive, odd)
    chosen = [games[name] for start in SUBSET.split() for name in games if name.startswith(start)]
    if not chosen:
        raise UserError(f"{archive} has none of the games of the paper's subset.")
    return _write(workspace, list(chain(*chosen))[:SUBSET_ROUNDS], games) | odd.statistics


def _write(workspace: Workspace, chosen: list[Round], games: dict[str, list[Round]]) -> Statistics:
    write_records(workspace.out / "rounds.jsonl", chosen)
    own_games = {recorded.game for recorded in chosen}
    statistics: Statistics = {"rounds": len(chosen), "games": len(own_games)}
    every = list(chain(*games.values()))
    for condition in ["all", *sorted({recorded.condition for recorded in every})]:
        alike = [recorded for recorded in every if condition in ("all", recorded.condition)]
        statistics[f"rounds_in_file_{condition}"] = len(alike)
        statistics[f"human_accuracy_{condition}"] = fmean(r.human_choice == r.target for r in alike)
    return statistics


class MisleadingDescriptions(Auditable):
    name = "misleading_descriptions"

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for one in read_records(file, Round):
            yield Labelled(one.id, one.game, one.description, one.human_choice != one.target)


# The archive's games.


def _an_order(order: list[int]) -> list[int]:
    if sorted(order) != [0, 1, 2]:
        raise ValueError("must hold 0, 1 and 2")
    return order


class _Cell(BaseModel):
    color: Colour


class _Grid(BaseModel):
    shapes: list[_Cell] = Field(min_length=9, max_length=9)


class _Condition(BaseModel):
    name: str


class _State(BaseModel):
    objs: tuple[_Grid, _Grid, _Grid]
    target: Literal[0, 1, 2]
    order: Annotated[list[int], AfterValidator(_an_order)] = Field(alias="listenerOrder")
    condition: _Condition


class _Click(BaseModel):
    position: int = Field(alias="lClicked")


class _Event(BaseModel):
    sender: str | None = None
    contents: str = ""
    state: _State | None = None
    action: _Click | None = None


class _Record(BaseModel):
    number: int = Field(alias="roundNum")
    events: list[_Event]


class _Game(BaseModel):
    gameid: str
    records: list[MayBeOdd[_Record]]


def read_games(archive: Path, odd: OddRows | None = None) -> dict[str, list[Round]]:
    """Return the rounds that have a click and a message, for each game that has any."""
    odd, members = odd or OddRows(), {}
    try:
        with tarfile.open(archive, "r|*") as files:
            for member in files:
                if _GAME_FILE.search(member.name) and (content := files.extractfile(member)):
                    source = f"{member.name} in {archive}"
                    if member.size > LARGEST_GAME:
                        raise UserError(f"{source} has over {LARGEST_GAME:,} bytes.")
                    members[member.name] = parse_row(content.read(), _Game)
    except tarfile.TarError as error:
        raise UserError(f"{archive} is not a sound archive: {error}.") from None
    games = {game.gameid: game for game in odd.sift(archive, "game", members).values()}
    records = {
        f"{at} of {name}": record
        for name, game in games.items()
        for at, record in enumerate(game.records, 1)
    }
    odd.sift(archive, "round", records)  # which counts the odd ones, or refuses the file
    rounds = {name: list(_rounds(game)) for name, game in games.items()}
    return {name: own for name, own in rounds.items() if own}


def _rounds(game: _Game) -> Iterator[Round]:
    sound = (record for record in game.records if isinstance(record, _Record))
    for record in sorted(sound, key=lambda record: record.number):
        state = next((event.state for event in record.events if event.state), None)
        click = next((event.action for event in record.events if event.action), None)
        messages = [event for event in record.events if event.sender]
        if state and click and messages:
            yield Round(
                id=f"{game.gameid}:{record.number}",
                game=game.gameid,
                condition=state.condition.name.lower(),
                grids=[[cell.color for cell in state.objs[at].shapes] for at in state.order],
                target=state.order.index(state.target),
                description=_description(messages),
                human_choice=click.position,
            )


def _description(messages: list[_Event]) -> str:
    """Return what the speaker says before the listener next speaks. "~~~" is punctuation."""
    from_speaker = dropwhile(lambda message: message.sender != "speaker", messages)
    unbroken = takewhile(lambda message: message.sender == "speaker", from_speaker)
    return ". ".join(message.contents.replace("~~~", ",").strip() for message in unbroken)


# The demo's invented games.

GAMES, ROUNDS = 60, 30
SPREAD = {"FAR": (180, 180), "SPLIT": (180, 25), "CLOSE": (25, 25)}  # of two distractors' hues


def write_demo(workspace: Workspace) -> Statistics:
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
    description = describe(target, telling_cell(target, others))
    clicked = order.index(0 if draw.random() < 0.9 else 1)
    events = [
        {"eventType": "utterance", "sender": "speaker", "contents": description},
        {"eventType": "state", "state": state},
        {"eventType": "action", "action": {"lClicked": clicked}},
    ]
    return {"roundNum": number, "events": events}
