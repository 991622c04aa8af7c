"""Tokens for real chat templates, as TRL ships them."""

import shutil

import pytest

from whentoask.core.errors import UserError
from whentoask.core.text.reasoning import without_reasoning
from whentoask.models.chat import ChatFormat
from whentoask.models.interface import say

CHAT = [say("user", "How much?"), say("assistant", "Clarify: When?"), say("user", "2019.")]


@pytest.mark.parametrize(
    ("template", "end", "bos"),
    [("llama3", "<|eot_id|>", 1), ("mistral", "</s>", 1), ("qwen2_5", "<|im_end|>", 0)],
)
def test_the_target_is_the_reply_and_its_end_of_turn(tiny, template, end, bos):
    chat_format = ChatFormat(tiny("llama", template))
    prompt, target = chat_format.continuation(CHAT, "Answer: 12", ends_turn=True)
    assert chat_format.tokenizer.decode(target) == f"Answer: 12{end}"
    assert prompt.count(chat_format.tokenizer.bos_token_id) == bos
    assert target[-1] in chat_format.stops


@pytest.mark.parametrize("thinking", [True, False])
def test_thinking_is_set_explicitly(tiny, thinking):
    chat_format = ChatFormat(tiny("llama", "qwen3"), thinking)
    text = chat_format.tokenizer.decode(chat_format.prompt(CHAT))
    assert text.endswith("assistant\n" if thinking else "<think>\n\n</think>\n\n")


def test_an_unfinished_think_block_says_nothing():
    assert without_reasoning("<think>Which year?") == ""
    assert without_reasoning("<think>Which year?</think>Answer: 3") == "Answer: 3"


def test_an_assistant_message_at_the_end_is_continued(tiny):
    chat_format = ChatFormat(tiny())
    prompt = chat_format.prompt([*CHAT, say("assistant", "Answer:")])
    assert chat_format.tokenizer.decode(prompt).endswith("<|im_start|>assistant\nAnswer:")


def test_a_target_that_does_not_fit_is_an_error_and_is_never_cut(tiny):
    with pytest.raises(UserError, match=r"window of 1024.*'2019\.'"):
        ChatFormat(tiny()).continuation(CHAT, "7 " * 1000, ends_turn=True)


def test_a_template_that_tells_the_date_always_tells_the_same_one(tiny, tmp_path):
    template = shutil.copytree(tiny(), tmp_path / "model") / "chat_template.jinja"
    template.write_text("Today is {{ strftime_now('%d %B %Y') }}." + template.read_text())
    chat_format = ChatFormat(template.parent)
    prompt = chat_format.tokenizer.decode(chat_format.prompt(CHAT))
    assert prompt.startswith("Today is 01 January 2026.")
