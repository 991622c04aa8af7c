"""Policies without a model, and the three counts of how many questions an episode needs."""

from collections.abc import Iterable

from whentoask.environments.reference_game.belief import TIE, Belief
from whentoask.environments.reference_game.episodes import DEEPEST, QUESTIONS, Episode


def gold_question(belief: Belief) -> str | None:
    """The authors' greedy choice, which never looks at the target. None if nothing would help."""
    episode = belief.episode
    unasked = [question for question in QUESTIONS if question not in belief.asked]
    fair = [question for question in unasked if question not in episode.requested]
    if belief.asked:
        best = _most_informative(belief, (node for node in fair if node not in episode.fixed))
        return next(iter(best), None)
    best = _most_informative(belief, fair) or _most_informative(belief, unasked)
    return next((node for node in best if node not in episode.fixed), "left_right")


def gold_questions(episode: Episode) -> list[str] | None:
    """What the greedy choice asks until one candidate is left, or None if it gets stuck."""
    belief, asked = Belief.uniform(episode), []
    while len(belief.leaders) > 1:
        question = gold_question(belief)
        if question is None:
            return None
        asked.append(question)
        belief = _truthfully(belief, question)
    return asked


def capped_depth(episode: Episode) -> int:
    asked = gold_questions(episode)
    return DEEPEST if asked is None else min(len(asked), DEEPEST)


def hindsight_minimum(episode: Episode) -> int | None:
    """The fewest questions that isolate a target known in advance. No policy can promise it."""
    frontier, depth = [Belief.uniform(episode)], 0
    while frontier:
        if any(len(belief.leaders) == 1 for belief in frontier):
            return depth
        reached = (
            _truthfully(node, question) for node in frontier for question in _splitting(node)
        )
        frontier = list({(node.probabilities, node.asked): node for node in reached}.values())
        depth += 1
    return None


def best_worst_case(episode: Episode) -> int | None:
    """The fewest questions that are sure to be enough, whichever the target is."""

    def enough(belief: Belief, questions: int) -> bool:
        if len(belief.leaders) == 1 or not questions:
            return len(belief.leaders) == 1
        return any(
            all(enough(after, questions - 1) for _, after in belief.outcomes(question).values())
            for question in _splitting(belief)
        )

    start = Belief.uniform(episode)
    return next((count for count in range(len(QUESTIONS) + 1) if enough(start, count)), None)


def best_play(belief: Belief, left: int, cost: float) -> tuple[float, str | None]:
    """The highest expected reward with `left` questions to go, and the question to ask, if any."""
    best, choice = 2 * max(belief.probabilities) - 1, None
    for question in _splitting(belief) if left else ():
        if best >= 1 - cost - TIE:  # no question can do better
            break
        if left == 1:
            value = 2 * _accuracy_after(belief, question) - 1
        else:
            outcomes = belief.outcomes(question).values()
            value = sum(chance * best_play(after, left - 1, cost)[0] for chance, after in outcomes)
        if value - cost > best + TIE:
            best, choice = value - cost, question
    return best, choice


def _accuracy_after(belief: Belief, question: str) -> float:
    """Return the accuracy of the best guess after one more reply.

    For speed, it builds no belief.
    """
    likeliest: dict[str, float] = {}
    for at, reply in belief.replies(question).items():
        likeliest[reply] = max(likeliest.get(reply, 0), belief.probabilities[at])
    true, false = belief.reliability(len(likeliest))
    first, second, *rest = sorted(likeliest.values(), reverse=True)
    rivals = [(first, second), *((own, first) for own in (second, *rest))]
    return sum(max(true * own, false * rival) for own, rival in rivals)


def _most_informative(belief: Belief, questions: Iterable[str]) -> list[str]:
    gains = {question: belief.entropy - belief.entropy_after(question) for question in questions}
    top = max(gains.values(), default=0)
    return [question for question, gain in gains.items() if gain > max(top - TIE, TIE)]


def _splitting(belief: Belief) -> Iterable[str]:
    unasked = (question for question in QUESTIONS if question not in belief.asked)
    return (question for question in unasked if len(set(belief.replies(question).values())) > 1)


def _truthfully(belief: Belief, question: str) -> Belief:
    return belief.outcomes(question)[belief.replies(question)[belief.episode.target]][1]
