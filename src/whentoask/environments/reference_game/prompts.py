"""What the model is shown. Each turn only adds to the last, so an episode is encoded once."""

from whentoask.environments.reference_game.belief import Belief
from whentoask.environments.reference_game.episodes import Candidate, Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.moves import ANSWER, ASK
from whentoask.environments.reference_game.rules import View
from whentoask.models.interface import Chat, say

_TASK = (
    "A shopper means one of the numbered items. Each is listed with its sizes in stock, brand, "
    "rating, price and size."
)
_CHOOSE = f'To choose, write "{ANSWER} " and its number.'
_QUESTION = (
    f'To ask, write "{ASK} " and one question: about one of those values, whether it is in the '
    "left or right half, whether it is in the upper or lower half, or whether another one is left "
    "of, right of, above or below it. Do not ask how it looks."
)
INSTRUCTION = f"{_TASK} {_CHOOSE} {_QUESTION} Choose rightly, with as few questions as you can."
# The prompting baselines. Those that have a fixed first word are also given it, where they can be.
INSTRUCTIONS = {
    "no_instruction": "",
    "answer_at_once": f"{_TASK} {_CHOOSE} Choose at once, and never ask.",
    "one_question": f"{_TASK} {_QUESTION} Ask exactly once, and then choose. {_CHOOSE}",
    "ask_if_unsure": INSTRUCTION,
    "procot": f"{INSTRUCTION} First say in a sentence whether the request is ambiguous, and why. "
    "Then put your move on a new line.",
}


def chat(state: State, view: View, instruction: str | None = None) -> Chat:
    instruction = (view.instruction or INSTRUCTION) if instruction is None else instruction
    beliefs = [*(exchange.before for exchange in state.exchanges), state.belief]
    messages = [say("system", instruction)] if instruction else []
    messages.append(say("user", f"{_scene(state.episode, view)}\n{_possible(beliefs[0])}"))
    for exchange, belief in zip(state.exchanges, beliefs[1:], strict=True):
        messages.append(say("assistant", exchange.said))
        messages.append(say("user", f"{exchange.reply}\n{_possible(belief)}"))
    return messages


def _scene(episode: Episode, view: View) -> str:
    speakers = ("Shopper", "Assistant")
    history = [f"{speakers[at % 2]}: {text}" for at, text in enumerate(episode.history)]
    shown = history[::-1][: view.history][::-1]
    ids = {candidate.id for candidate in episode.candidates}
    items = [
        _item(candidate, ids, view.positions) for candidate in episode.candidates[: view.described]
    ]
    return "\n".join([*shown, f"Shopper: {episode.utterance}", *items])


def _item(candidate: Candidate, ids: set[int], with_position: bool) -> str:
    facts = list(candidate.values.values())
    if with_position:
        facts.append(f"at ({candidate.x:.0f}, {candidate.y:.0f})")
        for way, others in candidate.neighbours.items():
            if among := sorted(ids.intersection(others)):
                facts.append(f"{way}: {' '.join(map(str, among))}")
    return f"{candidate.id}: {', '.join(facts)}"


def _possible(belief: Belief) -> str:
    return "Possible: " + " ".join(str(belief.episode.candidates[at].id) for at in belief.leaders)
