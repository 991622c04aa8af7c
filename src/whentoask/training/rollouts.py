"""Play episodes of a game with the policy, keeping the very tokens of each turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from whentoask.models.chat import Continuation
from whentoask.models.interface import Sampling
from whentoask.models.local import LocalModel
from whentoask.training.examples import Game
from whentoask.training.parallel import divided
from whentoask.training.settings import RewardTraining


class Rollout(NamedTuple):
    turns: list[Continuation]
    replies: list[str]
    reward: float


def roll_out(
    model: LocalModel,
    game: Game,
    problems: Sequence[Any],
    settings: RewardTraining,
    seed: tuple[int, ...],
) -> list[Rollout]:
    turns: list[list[Continuation]] = [[] for _ in problems]
    replies: list[list[str]] = [[] for _ in problems]
    live: Sequence[int] = range(len(problems))

    def of_each(ask: Callable[..., Sequence[Any]], episodes: Sequence[int]) -> list[Any]:
        return divided(
            lambda own: list(ask([problems[at] for at in own], [replies[at] for at in own])),
            episodes,
        )

    for turn in range(settings.max_turns):
        chats = of_each(game.next_chats, live)
        live = [at for at, chat in zip(live, chats, strict=True) if chat]
        if not live:
            break
        sampling = Sampling(
            settings.max_new_tokens, settings.temperature, hash((*seed, turn)) % 2**32
        )
        prompts = [model.format.prompt(chat, sampling.max_new_tokens) for chat in chats if chat]
        generated = divided(partial(model.generate_tokens, prompts, sampling), range(len(prompts)))
        for at, prompt, reply in zip(live, prompts, generated, strict=True):
            turns[at].append(Continuation(prompt, tuple(reply.tokens)))
            replies[at].append(model.format.decode(reply.tokens))

    earned = zip(turns, replies, of_each(game.rewards, range(len(problems))), strict=True)
    return [Rollout(own, said, reward - overlong(own, settings)) for own, said, reward in earned]


def overlong(turns: Sequence[Continuation], settings: RewardTraining) -> float:
    """DAPO's penalty, which grows from 0 to 1 as the longest turn nears the cap."""
    if not settings.overlong_tokens:
        return 0
    unused = settings.max_new_tokens - max(len(turn.target) for turn in turns)
    return max(1 - unused / settings.overlong_tokens, 0)
