"""A real llama-server, as a job starts it, against the same tiny model run here."""

import json
import runpy
import shutil
from contextlib import chdir

import pytest

from whentoask.core.layout import PROJECT
from whentoask.models.connect import connect
from whentoask.models.interface import PromptTooLongError, Sampling, say
from whentoask.models.source import ModelSource
from whentoask.pipeline.cluster.servers import serving
from whentoask.pipeline.plan import Plan

pytestmark = pytest.mark.slow
CHATS = [[say("user", f"How much was rent in {year}?")] for year in range(2016, 2020)]


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    """The served model, and the local one."""
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server, from conda-forge's llama.cpp")
    root = tmp_path_factory.mktemp("llama")
    write_gguf = runpy.run_path(str(PROJECT / "benchmarks/gguf_writer.py"))["write_gguf"]
    write_gguf(tiny(), root / "tiny.gguf")
    arguments = ["--ctx-size", 512, "--parallel", 1, "--threads", 1]
    server = {"path": "tiny.gguf", "memory_gb": 1, "arguments": arguments}
    # A random model would at times draw half a character, with which no probabilities come back.
    endpoint = {"model": "tiny", "extra_body": {"top_k": 1}}
    entry = {"path": str(tiny()), "endpoint": endpoint, "server": server}
    config = {"models": {"served": entry}, "studies": {"pacific": {"models": ["served"]}}}
    (root / "mine.yaml").write_text(json.dumps(config))
    with chdir(root):
        jobs = Plan("demo", ["pacific"], root / "mine.yaml").jobs.values()
        with serving(next(job for job in jobs if job.servers), {"tiny": []}) as values:
            source = ModelSource(**values["model"] | {"response_cache": None, "scratch": None})
            yield connect(source), connect(ModelSource(folder=tiny()))


def test_its_log_probabilities_are_the_local_models(models):
    served, local = (model.score(CHATS, ["Clarify: When?"] * len(CHATS)) for model in models)
    assert served == [pytest.approx(scores, abs=0.05) for scores in local]  # it has 16 bits


def test_its_likeliest_first_words_are_the_local_models(models):
    served, local = models
    words = [word for word in local.format._pieces if word.isalpha() and word.isascii()]
    (ours,), (theirs,) = (model.first_words(CHATS[:1], words) for model in (local, served))
    best = max(range(len(words)), key=ours.__getitem__)
    assert theirs[best] == pytest.approx(ours[best], abs=0.5)  # which counts " word" too


def test_a_prompt_that_is_too_long_is_named_as_such(models):
    with pytest.raises(PromptTooLongError, match="--ctx-size"):
        models[0].generate([[say("user", "rent " * 600)]], Sampling(4))
