"""A reward for GRPO and a prompting method. examples/plugins.yaml compares them with ours."""

from collections import Counter

from whentoask import plugins

VOTERS = 3


@plugins.reward
def costly_questions(episode: plugins.Episode) -> float:
    """The benchmark's own reward, less a fee for each question that was not needed."""
    return episode.reward - 0.5 * episode.questions * (not episode.should_ask)


@plugins.method
def majority_vote(model: plugins.Model, chats: list) -> list[str]:
    """Sample a few replies, and keep the first of those that begin with the commonest word."""
    samples = model.reply([chat for chat in chats for _ in range(VOTERS)], temperature=0.7)
    chosen = []
    for start in range(0, len(samples), VOTERS):
        replies = samples[start : start + VOTERS]
        openings = [reply.strip().partition(" ")[0] for reply in replies]
        ((commonest, _),) = Counter(openings).most_common(1)
        chosen.append(replies[openings.index(commonest)])
    return chosen
