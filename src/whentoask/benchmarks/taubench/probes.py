"""Held-out information gain: clarifiers and fixed probes ask, and one frozen model scores all."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

from whentoask.benchmarks.taubench import reward
from whentoask.benchmarks.taubench.data import PROBES, SCRIPTS, ClarifierTurn, DialogueContext, Gain
from whentoask.benchmarks.taubench.reward import CATCH_ALL, TOPICS, ContextQA, strict_reply, unsaid
from whentoask.core.batches import resumable
from whentoask.core.files import Records, read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.data.folds import shuffled
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.source import ModelSource

CONTEXTS_PER_BATCH = 36


def ask(
    workspace: Workspace,
    model: ModelSource,
    strict_user: ModelSource | None,
    contexts: Path,
    samples: int,
    max_new_tokens: int,
    temperature: float,
    seed: int,
) -> Statistics:
    """Sample a clarifier's turns in each context, with the strict user's answers."""
    clarifier, user = connect(model), connect(strict_user) if strict_user else None

    def turns(batch: Sequence[DialogueContext]) -> list[ClarifierTurn]:
        repeated = [context for context in batch for _ in range(samples)]
        chats = [reward.clarifier_prompt(context.dialogue) for context in repeated]
        completions = clarifier.generate(chats, Sampling(max_new_tokens, temperature, seed))
        questions = [reward.question_in(completion.text) for completion in completions]
        exchanges = reward.answered(user, list(map(ContextQA, repeated, questions)))
        return [
            _turn(exchanges[at], completion.text, at % samples, capped=not completion.finished)
            for at, completion in enumerate(completions)
        ]

    held_out, out = Records(contexts, DialogueContext), workspace.out / "asked.jsonl"
    resumable("Asking", held_out, CONTEXTS_PER_BATCH, turns, workspace.scratch, out)
    return {"contexts": len(held_out), **clarifier.describe()}


def probe(workspace: Workspace, contexts: Path) -> Statistics:
    """Write four fixed exchanges for each context that lacks a fact, in a file for each kind."""
    held_out = list(read_records(contexts, DialogueContext))
    probes = list(_probes(held_out))
    for at, name in enumerate(PROBES):
        _write_fixed(workspace, name, [exchanges[at] for exchanges in probes])
    return {"contexts": len(held_out), "probed": len(probes)}


def script(workspace: Workspace, training: Path, contexts: Path) -> Statistics:
    """Write the turns of two clarifiers of one question, chosen in training, and of an oracle."""
    train, held_out = (list(read_records(file, DialogueContext)) for file in (training, contexts))
    replies = {
        name: [strict_reply(c.goal, TOPICS[name].question) for c in train] for name in TOPICS
    }
    richest = max(TOPICS, key=lambda topic: sum(map(len, replies[topic])))
    useful = max(TOPICS, key=lambda topic: list(map(unsaid, train, replies[topic])).count([]))
    needed = (next(iter(unsaid(context)), None) for context in held_out)
    for name, topics in zip(SCRIPTS, (repeat(richest), repeat(useful), needed), strict=True):
        questions = (TOPICS[topic].question if topic else None for topic in topics)
        exchanges = list(map(ContextQA, held_out, questions))
        _write_fixed(workspace, name, reward.answered(None, exchanges))
    return {"constant_question": richest, "useful_question": useful}


def leave_unmeasured(workspace: Workspace, contexts: Path, arms: dict[str, Path]) -> Statistics:
    """Write the arms' turns with no gain, since gains under different scorers do not compare."""
    gains = [
        Gain(arm=arm, asked=turn, prior=None, gain=None)
        for arm, file in arms.items()
        for turn in read_records(file, ClarifierTurn)
    ]
    write_records(workspace.out / "gains.jsonl", gains)
    return {"turns": len(gains)}


def measure(
    workspace: Workspace, scorer: ModelSource, contexts: Path, arms: dict[str, Path]
) -> Statistics:
    """Measure these arms' gains, which share each context's prior."""
    reader = reward.frozen_scorer(scorer)
    by_context: dict[str, list[tuple[str, ClarifierTurn]]] = {}
    for arm, file in arms.items():
        for turn in read_records(file, ClarifierTurn):
            by_context.setdefault(turn.context, []).append((arm, turn))

    def gains(batch: Sequence[DialogueContext]) -> list[Gain]:
        rows = [(context, *row) for context in batch for row in by_context.get(context.id, ())]
        exchanges = [ContextQA(context, turn.question, turn.answer) for context, _, turn in rows]
        likelihoods = reward.likelihoods(reader, exchanges)
        return [
            Gain(arm=arm, asked=turn, prior=before, gain=after - before)
            for (_, arm, turn), (before, after) in zip(rows, likelihoods, strict=True)
        ]

    held_out, out = Records(contexts, DialogueContext), workspace.out / "gains.jsonl"
    count = resumable("Scoring", held_out, CONTEXTS_PER_BATCH, gains, workspace.scratch, out)
    return {"exchanges": count, **reader.describe()}


def _probes(contexts: Sequence[DialogueContext]) -> Iterator[tuple[ContextQA, ...]]:
    facts = [reward.facts_in(context.goal) for context in contexts]
    for at, context in enumerate(contexts):
        missing = reward.missing_topics(context.goal, context.dialogue)
        for topic in shuffled(missing, f"{context.id} {{}}".format)[:1]:
            question, own = TOPICS[topic].question, facts[at][topic]
            onward = ((at + step) % len(contexts) for step in range(1, len(contexts)))
            strangers = (n for n in onward if set(facts[n].get(topic, own)).isdisjoint(own))
            if (stranger := next(strangers, None)) is not None:
                yield (
                    ContextQA(context, question, strict_reply(context.goal, question)),
                    ContextQA(context, question, strict_reply(contexts[stranger].goal, question)),
                    ContextQA(context, question, reward.NO_ANSWER),
                    ContextQA(context, CATCH_ALL, strict_reply(context.goal, CATCH_ALL)),
                )


def _write_fixed(workspace: Workspace, name: str, exchanges: Sequence[ContextQA]) -> None:
    """Write exchanges that no model has generated, in the words that a clarifier would use."""
    texts = (reward.asking(qa.question) if qa.question else reward.SILENCE for qa in exchanges)
    write_records(workspace.out / f"{name}.jsonl", map(_turn, exchanges, texts))


def _turn(exchange: ContextQA, text: str, sample: int = 0, capped: bool = False) -> ClarifierTurn:
    return ClarifierTurn(
        context=exchange.context.id,
        sample=sample,
        said=text,
        question=exchange.question,
        answer=exchange.answer,
        valid=reward.is_valid(text),
        capped=capped,
    )
