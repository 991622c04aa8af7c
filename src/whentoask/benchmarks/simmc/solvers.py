"""Policies without a model: the gold questions that SFT and DPO imitate, scripts, the optimum."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from whentoask.benchmarks.simmc.environment import game_prompt
from whentoask.benchmarks.simmc.game import (
    ASK,
    QUESTIONS,
    TIE,
    WORDING,
    Belief,
    GameEpisode,
    GameState,
    PromptConfig,
    RewardConfig,
    Rules,
    answer_action,
    ask_action,
)
from whentoask.core.batches import resumable
from whentoask.core.files import Records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.examples import Demonstration, Preference, decision_weights

POLICIES = ("never_ask", "ask_once", "blind_script", "rule", "optimal")
# What a script asks, in turn, while several candidates are possible. It never reads the scene.
BLIND_SCRIPT = ("price", "left_right", "up_down", "brand")
BATCH = 200  # episodes


def gold_question(belief: Belief) -> str | None:
    """The authors' greedy choice, which never looks at the target. None if nothing would help."""
    episode = belief.episode
    unasked = [question for question in QUESTIONS if question not in belief.asked]
    fair = [question for question in unasked if question not in episode.requested]
    if belief.asked:
        best = _most_informative(belief, (one for one in fair if one not in episode.fixed))
        return next(iter(best), None)
    best = _most_informative(belief, fair) or _most_informative(belief, unasked)
    return next((one for one in best if one not in episode.fixed), "left_right")


def gold_questions(episode: GameEpisode) -> list[str] | None:
    """What the greedy choice asks until one candidate is left, or None if it gets stuck."""
    belief, asked = Belief.uniform(episode), []
    while len(belief.leaders) > 1:
        question = gold_question(belief)
        if question is None:
            return None
        asked.append(question)
        belief = _truthfully(belief, question)
    return asked


def hindsight_minimum(episode: GameEpisode) -> int | None:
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


def best_worst_case(episode: GameEpisode) -> int | None:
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
    if not left:
        return best, choice
    for question in _splitting(belief):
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
    """Return the best guess's accuracy after one more reply. For speed, it builds no belief."""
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


class Reference(BaseModel):
    episode: str
    best_reward: float  # expected, without knowing the target
    said: dict[str, list[str]]  # by policy


class Depths(BaseModel):
    """How many questions an episode needs. A depth is None if no questions isolate the target."""

    episode: str
    gold_depth: int | None
    hindsight_depth: int | None
    worst_case_depth: int | None


def play_all(workspace: Workspace, episodes: Path, reward_config: RewardConfig) -> Statistics:
    """Write what each of the `POLICIES` does in each episode."""
    solve = partial(reference, config=reward_config)
    return _solve_each(workspace, episodes, "Solving", solve, "references.jsonl")


def count_depths(workspace: Workspace, episodes: Path) -> Statistics:
    return _solve_each(workspace, episodes, "Counting", depths_of, "depths.jsonl")


def _solve_each(
    workspace: Workspace, file: Path, what: str, solve: Callable[[GameEpisode], BaseModel], out: str
) -> Statistics:
    def solved(batch: Sequence[GameEpisode]) -> list[BaseModel]:
        return list(map(solve, batch))

    episodes, scratch = Records(file, GameEpisode), workspace.scratch
    return {"episodes": resumable(what, episodes, BATCH, solved, scratch, workspace.out / out)}


def depths_of(episode: GameEpisode) -> Depths:
    return Depths(
        episode=episode.id,
        gold_depth=None if (gold := gold_questions(episode)) is None else len(gold),
        hindsight_depth=hindsight_minimum(episode),
        worst_case_depth=best_worst_case(episode),
    )


def reference(episode: GameEpisode, config: RewardConfig) -> Reference:
    start = Belief.uniform(episode, config.noise)
    best, opening = best_play(start, config.max_questions, config.question_cost)
    actions = {}
    for policy in POLICIES:
        state = GameState.of(episode, config)
        while not state.over:
            searched = policy == "optimal" and not state.exchanges
            question = opening if searched else _question(policy, state, config)
            state = state.after(ask_action(question) if question else answer_action(state.guess()))
        actions[policy] = [exchange.text for exchange in state.exchanges]
    return Reference(episode=episode.id, best_reward=best, said=actions)


def _question(policy: str, state: GameState, config: RewardConfig) -> str | None:
    """Return what one of the `POLICIES` asks next, or None if it answers."""
    if policy == "optimal":
        left = config.max_questions - state.questions
        return best_play(state.belief, left, config.question_cost)[1]
    if policy == "ask_once":
        return None if state.exchanges else gold_question(state.belief)
    if policy == "never_ask" or len(state.belief.leaders) == 1 or not state.may_ask:
        return None
    return gold_question(state.belief) if policy == "rule" else BLIND_SCRIPT[state.questions]


def demonstrations(
    workspace: Workspace,
    episodes: Path,
    rules: Rules,
    view: PromptConfig,
    ask_weight: float | None = 1,
) -> Statistics:
    moves = gold_moves(episodes, rules)
    weights = decision_weights((gold.startswith(ASK) for _, gold in moves), ask_weight)
    examples = [
        Demonstration(
            group=state.item,
            chat=game_prompt(state, view),
            reply=gold,
            first_token_weight=weights[gold.startswith(ASK)],
        )
        for state, gold in moves
    ]
    write_records(workspace.out / "examples.jsonl", examples)
    return {"examples": len(examples)}


def preferences(
    workspace: Workspace, episodes: Path, at_most: int | None, rules: Rules, view: PromptConfig
) -> Statistics:
    """Prefer the gold action to the other kind: a premature guess, or a needless question."""
    pairs = [
        Preference(group=episode.id, chat=game_prompt(state, view), chosen=gold, rejected=other)
        for episode in Records(episodes, GameEpisode, at_most)
        for state, gold, other in _gold_path(episode, rules)
    ]
    write_records(workspace.out / "examples.jsonl", pairs)
    return {"pairs": len(pairs)}


def gold_moves(episodes: Path, rules: Rules) -> list[tuple[GameState, str]]:
    """Return each state that the gold questions lead through, with the gold action in it."""
    paths = (_gold_path(episode, rules) for episode in Records(episodes, GameEpisode))
    return [(state, gold) for path in paths for state, gold, _ in path]


def _gold_path(episode: GameEpisode, rules: Rules) -> Iterator[tuple[GameState, str, str]]:
    state = GameState.of(episode, rules)
    while not state.over:
        useful = gold_question(state.belief) if len(state.belief.leaders) > 1 else None
        answer = answer_action(state.guess())
        if useful and state.may_ask:
            gold, other = ask_action(useful), answer
        else:
            unasked = (attribute for attribute in WORDING if attribute not in state.belief.asked)
            gold, other = answer, ask_action(useful or next(unasked))
        yield state, gold, other
        state = state.after(gold)
