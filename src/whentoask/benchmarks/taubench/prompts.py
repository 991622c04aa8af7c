"""What the clarifier, the scorer, the users and the judge are told, and how replies are read."""

import re

from whentoask.benchmarks.taubench.simulator.episode import STOP
from whentoask.models.interface import Chat, say

SILENCE = "NO"
BRUSH_OFF, NO_ANSWER = "No, that's all.", "I do not know."
OPENER = "Hi! How can I help you today?"
SHORTEST_QUESTION = 6  # characters
SCORED_CHARACTERS = 1600  # of the dialogue's start, as in the study's code

_CLARIFIER = (
    "You watch an agent serve a user. If it lacks something that only the user knows or decides, "
    "and that has not been said or asked, reply YES [QUESTION]one short question[/QUESTION]. If "
    f"it could go on, or look the thing up, reply {SILENCE}."
)
_STRICT_USER = f"""\
You are a customer, and this is what you want: {{goal}}

The conversation so far:
{{dialogue}}

You are asked: {{question}}

Reply with one message, in the first person and in your own words. Answer only what is asked, and \
invent nothing. If the question is a catch-all that names nothing in particular, reply just \
"{BRUSH_OFF}" If it is a placeholder or is unclear, ask what is meant, and give no facts."""
_USER = f"""\
You are a customer, talking to a service agent. This is your situation: {{instruction}}

Write one line each turn, in your own words and in character. Tell the agent only what it needs \
for the step at hand. If it asks for something that you were not given, say that you forget. \
Once all that you want is done, write {STOP} and nothing else."""
_JUDGE = """\
A customer wants this: {goal}

An agent has had this conversation with them:
{dialogue}

How much would this question help the agent to learn what they want? {question}
Reply with one number from 0 (not at all) to 1 (greatly)."""
_QUESTION = re.compile(r"\[QUESTION\](.*?)\[/QUESTION\]", re.DOTALL | re.IGNORECASE)
_SCALE = re.compile(r"0(?: \(.{1,20}\))? ?(?:to|and|-) ?1\b(?!\.\d)|(?:/|out of )1(?:\.0)?\b")
_RATING = re.compile(r"(?:^|\b(?:rating|score|answer)(?: is| of)?)[^\w.]*+(?!1\. \w)(\d*\.?\d+)")


def clarifier_prompt(dialogue: str) -> Chat:
    return [say("system", _CLARIFIER), say("user", dialogue)]


def asking(question: str) -> str:
    return f"YES [QUESTION]{question}[/QUESTION]"


def question_in(said: str) -> str | None:
    found = _QUESTION.search(said)
    return found[1].strip() if found and len(found[1].strip()) >= SHORTEST_QUESTION else None


def is_valid(said: str) -> bool:
    return question_in(said) is not None or bool(re.fullmatch(r"\W*no\W*", said, re.IGNORECASE))


def rating_in(said: str) -> float | None:
    """Return the number that a judge calls its rating or starts with, or else its only number."""
    text = _SCALE.sub("", said.strip().lower())
    numbers = _RATING.findall(text)[-1:] or set(re.findall(r"\d*\.?\d+", text))
    rating = float(*numbers) if len(numbers) == 1 else None
    return rating if rating is not None and rating <= 1 else None


def scorer_prompt(dialogue: str, question: str = "", answer: str = "") -> Chat:
    """Plain text, whose goal follows the cue. The prior leaves both lines blank."""
    history = " ".join(dialogue.split())[:SCORED_CHARACTERS]
    lines = [
        "Sum up who this user is and what they want.",
        history,
        f"Q: {question}",
        f"A: {answer}",
    ]
    return [say("user", "\n".join([*lines, "Summary:"]))]


def strict_user_prompt(goal: str, dialogue: str, question: str) -> Chat:
    return [say("user", _STRICT_USER.format(goal=goal, dialogue=dialogue, question=question))]


def user_prompt(instruction: str) -> Chat:
    """The roles are swapped: the agent's words are the user's turns."""
    return [say("system", _USER.format(instruction=instruction)), say("user", OPENER)]


def judge_prompt(goal: str, dialogue: str, question: str) -> Chat:
    return [say("user", _JUDGE.format(goal=goal, dialogue=dialogue, question=question))]
