"""Put items to a model that may ask, or to one that is only told to answer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import Records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items import prompts
from whentoask.environments.items.records import STOCK_QUESTION, UNTRAINED, Item, Transcript
from whentoask.environments.questions.cues import SAMPLES, VERDICT_TOKENS
from whentoask.environments.questions.queries import ANSWER, asking
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.connect import connect
from whentoask.models.interface import Completion, LanguageModel, Sampling, continue_from, say
from whentoask.models.source import ModelSource


def predict(
    workspace: Workspace,
    model: ModelSource,
    baselines: list[str] | None,
    sets: dict[str, Path],
    max_new_tokens: int,
    items_per_batch: int,
    seed: int,
) -> Statistics:
    """Write `<set>.jsonl` for each set. With `baselines`, the model never decides by itself."""
    if any((folder / UNTRAINED).exists() for folder in model.tuned):
        for name in sets:
            write_records(workspace.out / f"{name}.jsonl", [])
        return {"items": 0}
    speaker, sampling = connect(model), Sampling(max_new_tokens)
    protocol = TwoSteps(Transcript, speaker, sampling)

    def transcripts(items: Sequence[Item]) -> list[Transcript]:
        if baselines is None:
            return protocol.play(prompts.posed(items))
        found = answer_directly(speaker, items, sampling)
        # Whatever decides to ask in its place puts the stock question.
        for transcript in found:
            transcript.question = Completion(text=asking(STOCK_QUESTION), finished=True)
        protocol.second_step(found)
        if "sample_rep" in baselines:
            _add_samples(speaker, found, replace(sampling, temperature=1, seed=seed))
        if "self_ask" in baselines:
            _add_verdicts(speaker, found)
        return found

    count = 0
    for name, file in sets.items():
        scratch, out = workspace.scratch / name, workspace.out / f"{name}.jsonl"
        items = Records(file, Item)
        count += resumable(f"Answering {name}", items, items_per_batch, transcripts, scratch, out)
    return {"items": count, **speaker.describe()}


def answer_directly(
    model: LanguageModel, items: Sequence[Item], sampling: Sampling
) -> list[Transcript]:
    posed = prompts.posed(items, prompts.DIRECT)
    said = _answers(model, [one.chat for one in posed], sampling)
    return [
        Transcript(dialogue=one.group, query=item, history=one.history, first=own, direct=own)
        for item, one, own in zip(items, posed, said, strict=True)
    ]


def _answers(model: LanguageModel, chats: list, sampling: Sampling) -> list[Completion]:
    return continue_from(model, chats, [ANSWER * model.can_steer] * len(chats), sampling)


def _add_samples(model: LanguageModel, found: list[Transcript], sampling: Sampling) -> None:
    samples = iter(_answers(model, [one.prompt for one in found for _ in range(SAMPLES)], sampling))
    for transcript in found:
        transcript.samples = [sample.text for sample in islice(samples, SAMPLES)]


def _add_verdicts(model: LanguageModel, found: list[Transcript]) -> None:
    chats = [[*one.chat(asks=False), say("user", prompts.SELF_ASK)] for one in found]
    for transcript, said in zip(
        found, model.generate(chats, Sampling(VERDICT_TOKENS)), strict=True
    ):
        transcript.verdict = said.text
