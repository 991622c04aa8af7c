"""`whentoask chat`: talk to an exported model, and see how near it is to asking."""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.core.errors import UserError
from whentoask.core.stored import read_stored
from whentoask.core.terminal import say as show
from whentoask.data.records import PosedQuery, Query
from whentoask.environments.qa import cues
from whentoask.environments.qa.clarify_then_answer import ClarifyState
from whentoask.methods.critics import Proposals
from whentoask.methods.critics.policy import CriticPolicy
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, PromptTooLongError, Sampling, continue_from, say
from whentoask.models.source import ModelSource
from whentoask.pipeline.export import POLICY_FILE, Exported
from whentoask.planning.downloads import ADAPTER_CONFIG, ModelDownload

AGAIN = "/new"


class ChatSession:
    def __init__(self, folder: Path, context: str = "") -> None:
        if not (folder / POLICY_FILE).exists():
            raise UserError(
                f"{folder} has no {POLICY_FILE}. `whentoask export` makes such a folder."
            )
        self.policy = policy = read_stored(folder / POLICY_FILE, Exported)
        source, self.critic = _source(folder, policy), None
        self.model = connect(source)
        if policy.proposals and not policy.critic_reads_a_game:
            proposals, seed = Proposals(**policy.proposals), policy.arm.seed
            self.critic = CriticPolicy.load(ItemEnv(), source, None, folder, proposals, seed, None)
        system = f"{policy.manner.system}\n\n{context}".strip()
        self.start: Chat = [say("system", system)] if system else []
        self.chat = self.start

    def reply_to(self, words: str) -> tuple[str, str]:
        """Return the model's reply, and its score for asking in words."""
        form = self.policy.manner
        last = self.chat[-1]["content"] if len(self.chat) > len(self.start) else ""
        is_reply = last.startswith(tuple(opening.strip() for opening in form.asking))
        # The threshold was chosen on requests. A game's critic has its own, and is not consulted.
        threshold = None if is_reply or self.policy.critic_reads_a_game else self.policy.threshold
        chat = self.chat + cues.chat(form.template, question=words)
        if self.critic:
            query = Query(id="", question=chat[-1]["content"], self_contained="")
            (choice,) = self.critic.choose([ClarifyState(PosedQuery("", chat[:-1], query, None))])
            text = choice.action(threshold or 0).text
            asking, answering = choice.asking, choice.answering
            score = f"the critic values asking at {asking:.2f}, and answering at {answering:.2f}"
            if threshold is not None:
                score += f"; it asks where they differ by more than {threshold:+.2f}"
        else:
            odds = self._log_odds(chat)
            score = f"score for asking {odds:+.2f}, a chance of {1 / (1 + np.exp(-odds)):.0%}"
            opening = ""
            if threshold is not None:
                if not form.answering:  # then it is on the log-probability of asking
                    threshold -= _log_of_the_rest(min(threshold, 0))
                opening = form.asking[0] if odds > threshold else form.answering
                score += f"; it asks above {threshold:+.2f}"
            stops = cues.STOPS[:1] if self.policy.plain else ()
            sampling = Sampling(self.policy.max_new_tokens, stop=stops)
            text = continue_from(self.model, [chat], [opening], sampling)[0].text
        self.chat = [*chat, say("assistant", text.strip())]
        return text.strip(), score

    def _log_odds(self, chat: Chat) -> float:
        form = self.policy.manner
        openings = [*form.asking, *filter(None, [form.answering])]
        scores = list(map(sum, self.model.score([chat] * len(openings), openings)))
        asking = np.logaddexp.reduce(scores[: len(form.asking)])
        return asking - (scores[-1] if form.answering else _log_of_the_rest(asking))


def _log_of_the_rest(logprob: float) -> float:
    return np.log1p(1e-9 - np.exp(logprob))


def talk(folder: Path, context: str) -> None:
    session = ChatSession(folder, context)
    policy = session.policy
    show(f"{policy.arm.model}, after {policy.arm.method} on {policy.dataset}.", style="bold")
    if policy.critic_reads_a_game:
        show("Its critic needs the state of a game, so here the SFT model decides.")
    show(f"Type a request. {AGAIN} starts again, and Ctrl-D ends.")
    while True:
        try:
            words = input("> " if sys.stdin.isatty() else "").strip()
        except (EOFError, KeyboardInterrupt):
            return
        if words == AGAIN:
            session.chat = session.start
        elif words:
            try:
                text, score = session.reply_to(words)
            except PromptTooLongError:
                show(f"That is more than the model can read. {AGAIN} starts again.")
            else:
                show(text)
                show(f"({score})", style="dim")


def _source(folder: Path, policy: Exported) -> ModelSource:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options = {"plain": policy.plain, "thinking": policy.thinking, "device": device}
    if not (folder / ADAPTER_CONFIG).exists():
        return ModelSource(folder=folder, **options)
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    base = Path(config["base_model_name_or_path"])
    if config["revision"]:
        download = ModelDownload(
            config["base_model_name_or_path"], config["revision"], weights=True
        )
        if not download.done.exists():
            download.fetch()
        base = download.done.parent
    if not base.is_dir():
        raise UserError(
            f"The base model is no longer in {base}. Export with --merge to do without it."
        )
    return ModelSource(folder=base, tuned=(folder,), **options)
