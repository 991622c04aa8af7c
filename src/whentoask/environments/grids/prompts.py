"""What a vision-language listener, or a simulated speaker, is told."""

from whentoask.environments.grids.language import ORDINALS, TAG
from whentoask.environments.grids.records import Round
from whentoask.models.interface import Chat, say

_SCENE = 'The image shows three grids of colours in a row. A speaker describes one of them: "{}"'
_CHOOSE = "Which grid is it, counting from the left? Reply with one word: first, second or third."
_MAY_ASK = (
    f'If you are unsure, do not guess. Instead, write "{TAG}" and a question for the speaker.'
)
_SPEAKER = """\
The image shows three grids of colours in a row. You meant the {target} from the left, and told a \
listener: "{description}"
The listener asked: "{request}"
Is that question about something specific that would help to tell the grids apart? If so, answer \
it. If not, describe your grid again, more clearly. Never give its position. Use this form:
Relevant: yes or no
Reply: your reply"""


def baseline(round_: Round, image: str) -> Chat:
    return _about(image, f"{_SCENE.format(round_.description)}\n{_CHOOSE}")


def clarification(round_: Round, image: str) -> Chat:
    return _about(image, f"{_SCENE.format(round_.description)}\n{_CHOOSE} {_MAY_ASK}")


def follow_up(round_: Round, image: str, request: str, reply: str) -> Chat:
    answer = say("user", f"{reply}\nNow you must choose. {_CHOOSE}")
    return [*clarification(round_, image), say("assistant", request), answer]


def speaker(round_: Round, image: str, request: str) -> Chat:
    text = _SPEAKER.format(
        target=ORDINALS[round_.target], description=round_.description, request=request
    )
    return _about(image, text)


def _about(image: str, text: str) -> Chat:
    return [say("user", text) | {"image": image}]
