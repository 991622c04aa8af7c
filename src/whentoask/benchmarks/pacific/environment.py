"""The two steps for PACIFIC's dialogues, with its official scorer."""

from collections.abc import Iterable

from whentoask.benchmarks.pacific import prompts
from whentoask.benchmarks.pacific.dialogues import Dialogue, Query
from whentoask.benchmarks.pacific.replies import official_score
from whentoask.benchmarks.pacific.transcripts import Transcript
from whentoask.environments.questions.queries import Posed
from whentoask.environments.questions.two_steps import TwoSteps


class Dialogues(TwoSteps):
    name = "pacific"
    record, transcript = Dialogue, Transcript
    usual_prompts = prompts.USUAL

    def posed(self, records: Iterable[Dialogue], instruction: str) -> list[Posed]:
        return prompts.posed(records, instruction)

    def gold_answer(self, query: Query) -> str:
        return prompts.answering(query.gold)

    def accepts(self, query: Query, said: str) -> bool:
        return official_score(said, query.gold)[0] == 1

    def credit(self, query: Query, said: str) -> float:
        return official_score(said, query.gold)[1]
