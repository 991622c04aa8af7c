"""Signs that a model is set up wrongly, so that its replies would be scored as a bad model's.

`faults` looks at its small files before a run, and `FirstReplies` at its replies during one. The
imports are late, so that a package which is missing is reported like any other fault.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from whentoask.core.errors import UserError, explain_import_error
from whentoask.models.interface import Chat
from whentoask.models.source import ModelSource

if TYPE_CHECKING:
    from whentoask.models.chat import ChatFormat

OWN_TEMPLATE = "Put a chat_template.jinja that can in its folder, or give its entry `plain: true`"
NO_STOP_TOKEN = "It has no stop token, so no reply would end. Set `eos_token` in its tokenizer."
FIRST_REPLIES = 4


def faults(source: ModelSource, chats: Sequence[Chat], room: int) -> Iterator[str]:
    """Yield each reason why the model could not give replies of `room` tokens to these chats."""
    from jinja2 import TemplateError

    try:
        yield from (_of_text if source.vision is None else _of_vision)(source, chats, room)
    except UserError as error:
        yield str(error)
    except TemplateError as error:
        yield f"Its chat template cannot write this study's messages ({error}). {OWN_TEMPLATE}."
    except ImportError as error:
        yield explain_import_error(error)
    except (OSError, ValueError) as error:  # how transformers says that it cannot read a folder
        yield f"Its files cannot be loaded: {str(error).strip().splitlines()[0]}"


class FirstReplies:
    """Stops a job as soon as the first few replies of a model have all had one fault."""

    def __init__(self, name: str, fault: str = "were empty") -> None:
        self.name, self.fault = name, fault
        self.faulty, self.has_good_reply = 0, False
        self._lock = threading.Lock()

    def note(self, cause: str | None) -> None:
        """Count a reply. `cause` says why it has the fault, and is None if it has not."""
        with self._lock:
            self.has_good_reply = self.has_good_reply or cause is None
            self.faulty += cause is not None
            if self.faulty >= FIRST_REPLIES and not self.has_good_reply:
                raise UserError(
                    f"The first {FIRST_REPLIES} replies of {self.name} {self.fault}, so nothing is "
                    f"scored. {cause}"
                )


def _of_text(source: ModelSource, chats: Sequence[Chat], room: int) -> Iterator[str]:
    from transformers import (
        MODEL_FOR_CAUSAL_LM_MAPPING,
        MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        AutoConfig,
    )

    from whentoask.models.chat import format_of

    config = AutoConfig.from_pretrained(source.folder)
    if not source.endpoint and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        sees = type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        advice = " Give its entry `vision: {}`." if sees else ""
        yield f"Its architecture, {config.model_type}, is not a causal model of text.{advice}"
        return
    if not source.endpoint:
        _import_classes(MODEL_FOR_CAUSAL_LM_MAPPING[type(config)])
    form = format_of(source)
    if form.end_of_turn is None:
        yield NO_STOP_TOKEN
    elif form.end_of_turn >= config.get_text_config().vocab_size:
        yield "Its stop token is not in the model's vocabulary. Is the tokenizer another model's?"
    if lost := _roles_left_out(form, chats[0]):
        yield f"Its chat template does not write the {lost[0]}'s messages. {OWN_TEMPLATE}."
    yield from _too_long(max(len(form.prompt(chat)) for chat in chats) + room, form.window)


def _of_vision(source: ModelSource, chats: Sequence[Chat], room: int) -> Iterator[str]:
    from PIL import Image
    from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig

    from whentoask.models.chat import load_processor, window_of

    assert source.folder is not None
    config = AutoConfig.from_pretrained(source.folder)
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        yield f"Its architecture, {config.model_type}, takes no images. Take out `vision`."
        return
    _import_classes(MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)])
    processor = load_processor(source.folder)
    processor.image_processor([Image.new("RGB", (64, 64))])
    if not processor.chat_template:
        yield "It has no chat template. Use its instruct version."
    if processor.tokenizer.eos_token_id is None:
        yield NO_STOP_TOKEN
    yield from _too_long(room, window_of(config))


def _import_classes(network_class: Any) -> None:
    """Raise ImportError if this is the placeholder of a class whose packages are missing."""
    network_class.from_pretrained  # noqa: B018


def _roles_left_out(form: "ChatFormat", chat: Chat) -> list[str]:
    marked = [message | {"content": f"mark{'x' * at}z"} for at, message in enumerate(chat)]
    written = form.tokenizer.decode(form.prompt(marked))
    return [message["role"] for message in marked if message["content"] not in written]


def _too_long(needed: int, window: int) -> Iterator[str]:
    if needed > window:
        yield f"Its window has {window:,} tokens, and this study needs about {needed:,}."
