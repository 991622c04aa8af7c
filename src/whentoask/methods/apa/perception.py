"""How ambiguous a model finds a question: the fall in entropy when it rewrites it."""

from collections.abc import Sequence

from whentoask.environments.questions.cues import chat, complete
from whentoask.methods.apa.prompts import DISAMBIGUATE
from whentoask.models.local import LocalModel

_PUNCTUATION = str.maketrans("", "", ".,!?~-_")


def rewrites_and_gains(
    model: LocalModel, questions: Sequence[str], max_new_tokens: int
) -> list[tuple[str, float]]:
    chats = [chat(DISAMBIGUATE, question=question) for question in questions]
    said = complete(model, chats, max_new_tokens, after_cue=not model.format.plain)
    rewrites = [completion.text for completion in said]
    return list(zip(rewrites, information_gains(model, questions, rewrites), strict=True))


def information_gains(
    model: LocalModel, questions: Sequence[str], rewrites: Sequence[str]
) -> list[float]:
    pairs = [
        (bare(question), bare(other)) for question, other in zip(questions, rewrites, strict=True)
    ]
    # A question that was copied gains exactly nothing, and needs no pass.
    texts = sorted({text for pair in pairs if pair[0] != pair[1] for text in pair})
    entropy = dict(zip(texts, model.text_entropies(texts), strict=True))
    return [entropy[before] - entropy[after] if before != after else 0 for before, after in pairs]


def bare(text: str) -> str:
    return text.strip().lower().translate(_PUNCTUATION)
