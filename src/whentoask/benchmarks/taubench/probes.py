"""Held-out information gain: clarifiers and fixed probes ask, and one frozen model scores all."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.data import PROBES, SCRIPTS, ClarifierTurn, Context, Gain
from whentoask.benchmarks.taubench.reward import (
    CATCH_ALL,
    TOPICS,
    Exchange,
    answered,
    facts_in,
    frozen_scorer,
    likelihoods,
    missing_topics,
    strict_reply,
    unsaid,
)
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
    clarifier, user = connect(model), connect(strict_user) if strict_user else None

    def questions(batch: Sequence[Context]) -> list[ClarifierTurn]:
        repeated = [context for context in batch for _ in range(samples)]
        chats = [prompts.clarifier_prompt(context.dialogue) for context in repeated]
        said = clarifier.generate(chats, Sampling(max_new_tokens, temperature, seed))
        put = [prompts.question_in(reply.text) for reply in said]
        return [
            _asked(exchange, said[at].text, at % samples, capped=not said[at].finished)
            for at, exchange in enumerate(answered(user, list(map(Exchange, repeated, put))))
        ]

    every, out = Records(contexts, Context), workspace.out / "asked.jsonl"
    resumable("Asking", every, CONTEXTS_PER_BATCH, questions, workspace.scratch, out)
    return {"contexts": len(every), **clarifier.describe()}


def probe(workspace: Workspace, contexts: Path) -> Statistics:
    """Four fixed exchanges for each context that lacks a fact, in a file for each kind."""
    found: dict[str, list[ClarifierTurn]] = {name: [] for name in PROBES}
    every = list(read_records(contexts, Context))
    for exchanges in _probes(every):
        for name, exchange in zip(PROBES, exchanges, strict=True):
            found[name].append(_asked(exchange, prompts.asking(str(exchange.question))))
    for name, asked in found.items():
        write_records(workspace.out / f"{name}.jsonl", asked)
    return {"contexts": len(every), "probed": len(found["catch_all"])}


def script(workspace: Workspace, training: Path, contexts: Path) -> Statistics:
    """Two clarifiers that always put one question, chosen in training, and one that knows best."""
    taught = list(read_records(training, Context))

    def replies(topic: str) -> Iterator[tuple[Context, str]]:
        return ((one, strict_reply(one.goal, TOPICS[topic].question)) for one in taught)

    richest = max(TOPICS, key=lambda topic: sum(len(reply) for _, reply in replies(topic)))
    useful = max(TOPICS, key=lambda topic: sum(not unsaid(*pair) for pair in replies(topic)))
    choices: list[Callable[[Context], list[str]]] = [
        lambda _: [richest],
        lambda _: [useful],
        unsaid,
    ]
    for name, topics in zip(SCRIPTS, choices, strict=True):
        asked = [_about(context, topics(context)) for context in read_records(contexts, Context)]
        write_records(workspace.out / f"{name}.jsonl", asked)
    return {"constant_question": richest, "useful_question": useful}


def _about(context: Context, topics: Sequence[str]) -> ClarifierTurn:
    """Ask about the first of these topics, or keep silent."""
    if not topics:
        return _asked(Exchange(context, None), prompts.SILENCE)
    question = TOPICS[topics[0]].question
    exchange = Exchange(context, question, strict_reply(context.goal, question))
    return _asked(exchange, prompts.asking(question))


def measure(
    workspace: Workspace, scorer: ModelSource, contexts: Path, arms: dict[str, Path]
) -> Statistics:
    """Measure every arm's gains in one job, so that all share each context's prior."""
    reader = frozen_scorer(scorer)
    by_context: dict[str, list[tuple[str, ClarifierTurn]]] = {}
    for arm, file in arms.items():
        for asked in read_records(file, ClarifierTurn):
            by_context.setdefault(asked.context, []).append((arm, asked))

    def gains(batch: Sequence[Context]) -> list[Gain]:
        rows = [(context, *row) for context in batch for row in by_context.get(context.id, ())]
        found = likelihoods(
            reader, [Exchange(c, exchange.question, exchange.answer) for c, _, exchange in rows]
        )
        return [
            Gain(arm=arm, asked=asked, prior=before, gain=after - before)
            for (_, arm, asked), (before, after) in zip(rows, found, strict=True)
        ]

    every, out = Records(contexts, Context), workspace.out / "gains.jsonl"
    count = resumable("Scoring", every, CONTEXTS_PER_BATCH, gains, workspace.scratch, out)
    return {"exchanges": count, **reader.describe()}


def _probes(contexts: Sequence[Context]) -> Iterator[tuple[Exchange, ...]]:
    facts = [facts_in(context.goal) for context in contexts]
    for at, context in enumerate(contexts):
        missing = missing_topics(context.goal, context.dialogue)
        for topic in shuffled(missing, f"{context.id} {{}}".format)[:1]:
            question, own = TOPICS[topic].question, facts[at][topic]
            onward = ((at + step) % len(contexts) for step in range(1, len(contexts)))
            strangers = (n for n in onward if set(facts[n].get(topic, own)).isdisjoint(own))
            if (stranger := next(strangers, None)) is not None:
                yield (
                    Exchange(context, question, strict_reply(context.goal, question)),
                    Exchange(context, question, strict_reply(contexts[stranger].goal, question)),
                    Exchange(context, question, prompts.NO_ANSWER),
                    Exchange(context, CATCH_ALL, strict_reply(context.goal, CATCH_ALL)),
                )


def _asked(exchange: Exchange, said: str, sample: int = 0, capped: bool = False) -> ClarifierTurn:
    return ClarifierTurn(
        context=exchange.context.id,
        sample=sample,
        said=said,
        question=exchange.question,
        answer=exchange.answer,
        valid=prompts.is_valid(said),
        capped=capped,
    )
