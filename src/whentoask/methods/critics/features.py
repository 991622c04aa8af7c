"""BACE's belief features. With noise, 1/b is the top probability and log b the entropy."""

import math

from whentoask.environments.reference_game.belief import TIE
from whentoask.environments.reference_game.episodes import QUESTIONS
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.moves import VISUAL, Move

WIDTH = 13  # the state's seven, then a question's three and an answer's two, and which it is


def features(state: State, move: Move | None = None) -> list[float]:
    """Return the belief features of a state, or of a move in it."""
    belief, size = state.belief, len(state.episode.candidates)
    bits, top = math.log2(max(size, 2)), max(belief.probabilities)
    used = state.questions / state.rules.max_questions
    of_state = [
        2**belief.entropy / size,
        belief.entropy / bits,
        top,
        used,
        1 - used,
        top > 1 - TIE,
        len(belief.asked) / len(QUESTIONS),
    ]
    of_question, of_answer = [0.0] * 3, [0.0] * 2
    if move and move.asks:
        repeated = move.question in belief.asked
        heard = move.question in QUESTIONS and not repeated and state.may_ask
        left = belief.entropy_after(str(move.question)) if heard else belief.entropy
        of_question = [left / bits, move.question == VISUAL, repeated]
    elif move:
        chances = zip(state.episode.candidates, belief.probabilities, strict=True)
        chance = next((own for candidate, own in chances if candidate.id == move.choice), 0)
        of_answer = [chance > top - TIE, chance]
    return [
        float(feature)
        for feature in (*of_state, *of_question, *of_answer, bool(move and move.asks))
    ]


def features_without_a_belief(has_asked: bool, asks: bool) -> list[float]:
    """Where the readings are not listed, their number would give the label away."""
    return [0, 0, 0, float(has_asked), float(not has_asked), *[0] * (WIDTH - 6), float(asks)]
