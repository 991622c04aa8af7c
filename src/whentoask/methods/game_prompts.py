"""The prompting baselines of the reference game, whose instructions are in its `prompts`."""

from functools import partial

from pydantic import PositiveInt

from whentoask.core.schema import Settings
from whentoask.environments.reference_game.environment import FREELY
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.method import Method
from whentoask.planning.workload import Batches, Length

# For estimates. A model that was not tuned asks in whole sentences.
IN_ITS_OWN_WORDS, AFTER_REASONING = Length(6, 12), Length(20, 50)
# The turns of those that are given their first word, the last as in the reference run. With that
# word, any model keeps to the form.
STEERED = {"answer_at_once": (1,), "one_question": (1, 1), "ask_if_unsure": (1, 0.19, 0.06, 0.05)}
OPTION_TOKENS = 12  # of the answers that `ask_if_unsure` scores


class ProcotSettings(Settings):
    reasoning_tokens: PositiveInt  # that it gets on top of `max_new_tokens`


def _told(task: Task, length: Length = IN_ITS_OWN_WORDS, **arguments: int) -> Policy:
    method, model = task.arm.method, task.model()
    if method not in STEERED:
        length = task.benchmark.length(model, length)

    def calls(plain: Batches) -> list[Batches]:
        moves = plain._replace(length=length)
        return [moves, moves.scoring(OPTION_TOKENS)] if method == "ask_if_unsure" else [moves]

    turns = STEERED.get(method, FREELY)
    return Policy(model, arguments={"baseline": method, **arguments}, calls=calls, turns=turns)


def _ask_if_unsure(task: Task) -> Policy | None:
    return _told(task) if "folder" in task.model() else None  # scoring needs a tokenizer


def _procot(task: Task) -> Policy:
    cap = task.settings.max_new_tokens + task.settings.reasoning_tokens
    return _told(task, AFTER_REASONING, max_new_tokens=cap)


_method = partial(Method, needs=[Feature.CANDIDATES])
METHODS = [
    _method("no_instruction", Look("No instruction", "#EEDD88", 20), policy=_told),
    _method("answer_at_once", Look("Told to answer", "#FFAABB", 30), policy=_told),
    _method("one_question", Look("Told to ask once", "#99DDFF", 40), policy=_told),
    _method("ask_if_unsure", Look("Ask if unsure", "#44BB99", 50), policy=_ask_if_unsure),
    _method("procot", Look("ProCoT", "#BBCC33", 60), policy=_procot, settings_kind=ProcotSettings),
]
