"""Images in the model layer: equal to stock transformers, and encoded once."""

import base64
import json
import math
from pathlib import Path

import pytest
import torch
from helpers.server import chat_response, serving
from helpers.tiny import write_tiny_vision_model
from PIL import Image
from transformers import Idefics3Processor, Qwen2_5_VLProcessor

from whentoask.models.chat import load_processor
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.source import Endpoint, ModelSource


@pytest.fixture
def chats(tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (168, 56), colour).save(tmp_path / f"{colour}.png")
    red, blue = (say("user", "Which?") | {"image": str(path)} for path in tmp_path.glob("*.png"))
    return [[red], [blue], [red, say("assistant", "When?"), say("user", "In 2019.")]]


@pytest.fixture(scope="module", params=["idefics3", "qwen2_5_vl"])
def folder(request, tiny, tmp_path_factory):
    return write_tiny_vision_model(tmp_path_factory.mktemp("vision"), request.param, tiny())


def stock_inputs(model, chat, reply=""):
    text = model._render(chat, add_generation_prompt=True) + reply
    return model.processor(text=text, images=[Image.open(chat[0]["image"])], return_tensors="pt")


def test_replies_and_scores_equal_stock_transformers(folder, chats, tmp_path):
    model = connect(ModelSource(folder=folder, vision={}, image_cache=tmp_path / "cache"))
    said = model.generate([chat for chat in chats for _ in range(2)], Sampling(6))[::2]
    scores = model.score(chats, ["no rent"] * 3)
    assert said[0].logprobs != said[1].logprobs  # the image matters
    for chat, ours, logprobs in zip(chats, said, scores, strict=True):
        inputs = stock_inputs(model, chat)
        whole = model.network.generate(**inputs, max_new_tokens=6, do_sample=False)
        theirs = whole[0, inputs["input_ids"].shape[1] :]
        assert ours.text == model.tokenizer.decode(theirs, skip_special_tokens=True).strip()

        inputs, length = stock_inputs(model, chat, "no rent"), len(logprobs)
        with torch.no_grad():
            rows = model.network(**inputs).logits[0, -length - 1 : -1].log_softmax(1)
        expected = rows[range(length), inputs["input_ids"][0, -length:]]
        assert logprobs == pytest.approx(expected.tolist(), abs=1e-4)


def test_an_image_is_encoded_once_for_all_samples_and_jobs(folder, chats, tmp_path):
    source = ModelSource(folder=folder, vision={}, image_cache=tmp_path / "cache")
    first, second = connect(source), connect(source)
    repeated, sampling = [chat for chat in chats for _ in range(5)], Sampling(4, 1.0)
    said = first.generate(repeated, sampling)
    assert len({reply.text for reply in said[:5]}) > 1
    assert second.generate(repeated, sampling) == said
    assert (first.images_encoded, second.images_encoded) == (2, 0)


def test_the_real_processor_class_loads_with_pillow_and_without_video(folder):
    processor = load_processor(folder)
    assert isinstance(processor, (Idefics3Processor, Qwen2_5_VLProcessor))
    assert type(processor.image_processor).__name__.endswith("Pil")
    assert not hasattr(processor, "video_processor")


def test_qwens_files_load_in_the_layout_that_the_hub_has(tiny, chats, tmp_path):
    folder = write_tiny_vision_model(tmp_path / "qwen", "qwen2_5_vl", tiny())
    (folder / "processor_config.json").unlink()
    settings = {"min_pixels": 3136, "max_pixels": 12845056, "patch_size": 14, "merge_size": 2}
    settings["image_processor_type"] = "Qwen2VLImageProcessor"
    settings["processor_class"] = "Qwen2_5_VLProcessor"
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    model = connect(ModelSource(folder=folder, vision={}, image_cache=tmp_path / "cache"))
    assert stock_inputs(model, chats[0])["image_grid_thw"].tolist() == [[1, 4, 12]]
    assert len(model.generate(chats, Sampling(2))) == 3


def test_an_endpoint_gets_the_image_and_gives_first_words(chats):
    seen = []

    def server(request):
        seen.append(request.body)
        status, body = chat_response("first")
        tops = [("first", 0.5), (" first", 0.2), ("Third", 0.1)]
        tokens = [{"token": word, "logprob": math.log(p), "bytes": None} for word, p in tops]
        body["choices"][0]["logprobs"] = {"content": [tokens[0] | {"top_logprobs": tokens}]}
        return status, body

    with serving(server) as url:
        model = connect(ModelSource(endpoint=Endpoint(url=url, model="m")))
        (found,) = model.first_words(chats[:1], ["first", "second", "Third"])
        thinker = connect(ModelSource(endpoint=Endpoint(url=url, model="m", reasoning_tokens=90)))
        assert thinker.first_words(chats[:1], ["first"]) == [[-math.inf]]
        thinker.generate(chats[:1], Sampling(10, 0.7))
    assert list(map(math.exp, found)) == pytest.approx([0.7, 0, 0.1])
    image, text = seen[0]["messages"][0]["content"]
    sent = base64.b64decode(image["image_url"]["url"].partition(",")[2])
    assert sent == Path(chats[0][0]["image"]).read_bytes()
    assert text["text"] == "Which?"
    assert seen[1]["max_completion_tokens"] == 100
    assert not {"temperature", "max_tokens"} & seen[1].keys()
