"""Where a key spells a step's arguments otherwise than the step's function does.

A key that changes makes users compute again what they have stored. So when an argument is renamed
or added and the output stays the same, the step gets a row in this table, and the science stays
free of it. keys.lock fails a test if any shipped key changes.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Arguments = dict[str, Any]


class Spelling(NamedTuple):
    renamed: Mapping[str, str] = {}  # an argument's name in the key, by its name in the function
    omitted_at: Mapping[str, Any] = {}  # arguments that the key leaves out while they have a value
    added: Mapping[str, Any] = {}  # what the key holds, and the function does not take
    other: Callable[[str, Arguments], tuple[str, Arguments]] = lambda step, given: (step, given)


def _critic_as_version_2(step: str, arguments: Arguments) -> tuple[str, Arguments]:
    """Version 3 gives no turn after a question that gets no reply, and the game always replies."""
    name, _, version = step.partition("@")
    others = dict(arguments)
    game = others.pop("environment")
    if (version, game["is"]) != ("3", "reference_game@2"):
        return step, arguments
    stakes = {"max_questions": 3, "noise": 0.0, "question_cost": 0.1} | game["stakes"]
    view = {"history": None, "described": None, "positions": True} | game["view"]
    return f"{name}@2", others | {"stakes": stakes, "view": view}


_PLAYER, _WORLDS = {"policy": "player"}, {"domains": "worlds"}


def _runs_with_a_player(step: str, arguments: Arguments) -> tuple[str, Arguments]:
    runs = [{_PLAYER.get(name, name): run[name] for name in run} for run in arguments["runs"]]
    return step, arguments | {"runs": runs}


SPELLINGS: dict[str, Spelling] = {
    "prepare.contexts": Spelling(omitted_at={"for_development": None, "is_development": False}),
    "prepare.gold_moves": Spelling(omitted_at={"ask_weight": 1}),
    "prepare.references": Spelling(renamed={"reward_config": "stakes"}),
    "prepare.released": Spelling(omitted_at={"once": False}),
    "prepare.simmc": Spelling(omitted_at={"rotation": None}),
    "prepare.survey": Spelling(renamed=_WORLDS),
    "prepare.user_file": Spelling(added={"columns": None}),
    "predict.critic": Spelling(omitted_at={"tuning": None, "max_new_tokens": None}),
    "predict.game": Spelling(omitted_at={"tuning": None}),
    "predict.critic_first": Spelling(renamed=_PLAYER),
    "predict.episodes": Spelling(renamed=_WORLDS),
    "predict.label": Spelling(omitted_at={"gold": False}),
    "predict.questions": Spelling(renamed=_PLAYER),
    "score.game": Spelling(renamed={"eval_sets": "contests"}),
    "score.items": Spelling(other=_runs_with_a_player),
    "score.open_qa": Spelling(other=_runs_with_a_player),
    "score.pacific": Spelling(other=_runs_with_a_player),
    "train.grpo": Spelling(omitted_at={"reward": None}),
    "train.archer": Spelling(other=_critic_as_version_2),
    "train.bace": Spelling(other=_critic_as_version_2),
}
# A trainer's settings that the key leaves out while they have a value. The step still gets them.
UNKEYED = [("snapshots", 0), ("likelihood_weight", 0), ("scale_rewards", "group")]


def as_keyed(step: str, arguments: Arguments) -> tuple[str, Arguments]:
    """Return the step's "name@version" and its arguments' identities, as the key holds them."""
    spelling = SPELLINGS.get(step.partition("@")[0], Spelling())
    kept = {
        spelling.renamed.get(name, name): value
        for name, value in arguments.items()
        if (name, value) not in spelling.omitted_at.items()
    }
    if step.startswith("train.") and "settings" in kept:
        kept["settings"] = dict(one for one in kept["settings"].items() if one not in UNKEYED)
    return spelling.other(step, kept | dict(spelling.added))
