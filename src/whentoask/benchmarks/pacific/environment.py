"""The two steps for PACIFIC's dialogues, with its official scorer."""

from collections.abc import Iterable, Sequence

from whentoask.benchmarks.pacific import prompts
from whentoask.benchmarks.pacific.dialogues import Dialogue, Query
from whentoask.benchmarks.pacific.replies import official_score
from whentoask.benchmarks.pacific.transcripts import Transcript
from whentoask.benchmarks.pacific.user import simulated_replies
from whentoask.environments.questions.environment import Speakers
from whentoask.environments.questions.queries import BareQuery, Posed
from whentoask.environments.questions.two_steps import TwoSteps


class Dialogues(TwoSteps):
    name = "pacific"
    record, transcript = Dialogue, Transcript
    may_ask, must_answer = prompts.INSTRUCTION, prompts.MUST_ANSWER

    def posed(self, records: Iterable[Dialogue], instruction: str) -> list[Posed]:
        return prompts.posed(records, instruction)

    def gold_answer(self, query: Query) -> str:
        return prompts.answering(query.gold)

    def accepts(self, query: Query, said: str) -> bool:
        return official_score(said, query.gold)[0] == 1

    def credit(self, query: Query, said: str) -> float:
        return official_score(said, query.gold)[1]

    def user_replies(
        self, speakers: Speakers, queries: Sequence[BareQuery], questions: Sequence[str]
    ) -> Sequence[str | None]:
        if speakers.user:
            return simulated_replies(speakers.user, queries, questions)
        return super().user_replies(speakers, queries, questions)
