"""From transcripts to outcomes, by playing each episode again."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import read_records
from whentoask.core.outcomes import Outcome, write_outcomes
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Arm
from whentoask.environments.reference_game.episodes import DEEPEST, Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.references import POLICIES, Depths, Reference
from whentoask.environments.reference_game.rules import Stakes
from whentoask.environments.reference_game.transcripts import Transcript, Turn


class BaceOutcome(Outcome):
    candidates: int
    real_referent: bool
    gold_depth: int | None
    hindsight_depth: int | None
    worst_case_depth: int | None
    gold_questions: int  # the gold depth, capped at what the rules allow
    reward: float
    best_reward: float
    candidates_removed: int
    bits_gained: float
    idle_questions: int  # that left the belief as it was
    settled_questions: int  # put when one candidate led alone
    gave_up_early: bool  # answered with several leaders, and questions to spare
    capped: bool
    seconds: float | None
    turns: int
    tokens_read: int | None
    tokens_written: int | None


class Run(Arm):
    transcripts: Path


class Contest(BaseModel):
    dataset: str
    game: str
    cross_fitted: bool  # if so, seeds differ in their episodes, and each needs its own references
    stakes: Stakes
    episodes: Path
    depths: Path
    references: Path
    runs: list[Run]


def score(workspace: Workspace, contests: list[Contest]) -> Statistics:
    outcomes = []
    for contest in contests:
        scorer = _Scorer(contest)
        for run in contest.runs:
            for transcript in read_records(run.transcripts, Transcript):
                outcomes.append(scorer.outcome(run, transcript.episode, transcript.turns))
        # Beside each model, so that they can be compared with its methods.
        firsts = {(run.model, run.seed * contest.cross_fitted): run for run in contest.runs[::-1]}
        for first in firsts.values():
            for policy in POLICIES:
                run = first.but(method=policy, variant=contest.game)
                for episode, reference in scorer.references.items():
                    turns = [Turn(said=said) for said in reference.said[policy]]
                    outcomes.append(scorer.outcome(run, episode, turns))
    write_outcomes(workspace.out / "outcomes.parquet", outcomes)
    return {"outcomes": len(outcomes)}


class _Scorer:
    def __init__(self, contest: Contest) -> None:
        self.contest, self.stakes = contest, contest.stakes
        self.episodes = {episode.id: episode for episode in read_records(contest.episodes, Episode)}
        self.depths = {depths.episode: depths for depths in read_records(contest.depths, Depths)}
        self.references = {
            reference.episode: reference
            for reference in read_records(contest.references, Reference)
        }

    def outcome(self, run: Run, name: str, turns: Sequence[Turn]) -> BaceOutcome:
        episode, depths = self.episodes[name], self.depths[name]
        end = State.of(episode, self.stakes, (turn.said for turn in turns))
        gold = math.inf if depths.gold_depth is None else depths.gold_depth
        beliefs = [exchange.before for exchange in end.exchanges][: end.questions + 1]
        has_model = run.method not in POLICIES
        return BaceOutcome(
            study="bace",
            dataset=self.contest.dataset,
            **run.labels,
            item=episode.id,
            group=episode.scene,
            slice=f"depth_{min(gold, DEEPEST)}",
            should_ask=gold > 0,
            asked=end.questions > 0,
            questions=end.questions,
            correct=end.correct,
            confidence=None,
            ask_score=turns[0].ask_score,
            valid=all(exchange.move.valid for exchange in end.exchanges),
            candidates=len(episode.candidates),
            real_referent=episode.real_referent,
            **depths.model_dump(exclude={"episode"}),
            gold_questions=int(min(gold, self.stakes.max_questions)),
            reward=end.reward(self.stakes.question_cost),
            best_reward=self.references[name].best_reward,
            candidates_removed=len(episode.candidates) - len(end.belief.leaders),
            bits_gained=beliefs[0].entropy - end.belief.entropy,
            idle_questions=sum(
                math.dist(before.probabilities, after.probabilities) < 1e-9
                for before, after in pairwise(beliefs)
            ),
            settled_questions=sum(len(belief.leaders) == 1 for belief in beliefs[:-1]),
            gave_up_early=len(end.belief.leaders) > 1 and end.may_ask,
            capped=any(turn.capped for turn in turns),
            seconds=sum(turn.seconds for turn in turns) if has_model else None,
            turns=len(turns),
            tokens_read=_total([turn.tokens_read for turn in turns]),
            tokens_written=_total([turn.tokens_written for turn in turns]),
        )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
