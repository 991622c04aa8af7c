"""No key, token or password reaches a terminal, a log, a manifest or a cache."""

import json
import logging
from pathlib import Path
from urllib.parse import quote

import pytest
from helpers.server import chat_response, fake_clock, serving
from huggingface_hub import constants

from whentoask.core.errors import UserError
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.logs import logging_to
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import unavailable
from whentoask.planning.config import DataFile
from whentoask.planning.downloads import DataDownload, ModelDownload

SECRET = "Zq81xTw0Lm4Vb7Kd"
KEY = f"sk-{SECRET}/+'Hy52pRn9Cs3Ge6Ua"
MALFORMED = [f"{KEY}\n# my key", f"\u201c{KEY}\u201d", f"{KEY}\x1b[0m", f"{KEY}\rx"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_clock(monkeypatch)


def ask(url):
    endpoint = Endpoint(url=url, model="m", key_variable="MY_KEY", retries=1)
    model = connect(ModelSource(endpoint=endpoint, response_cache=Path("responses")))
    return model.generate([[say("user", "Hello")]], Sampling(5))[0].text


def obstacle(**endpoint):
    config = {"models": {"mine": {"endpoint": {"model": "m", **endpoint}}}}
    Path("mine.yaml").write_text(json.dumps(config))
    plan = Plan("demo", ["pacific"], Path("mine.yaml"))
    (problem,) = unavailable(plan, plan.pending()[0])
    return problem


def refusal(work):
    """Return the message, once it and every file are found to be free of the key."""
    with pytest.raises(UserError) as failure, logging_to(Path("job.log")):
        work()
    kept = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    assert not [text for text in [str(failure.value), *kept] if SECRET[:8] in text]
    return str(failure.value)


@pytest.mark.parametrize("key", MALFORMED)
def test_a_malformed_key_is_refused_by_its_variable_before_any_request(key, monkeypatch):
    monkeypatch.setenv("MY_KEY", key)
    seen = []
    with serving(lambda request: seen.append(request) or chat_response("Hi")) as url:
        message = refusal(lambda: ask(url))
        assert message.startswith("MY_KEY has") and not seen
        assert message in obstacle(url=url, key_variable="MY_KEY")


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("form", [str, quote, json.dumps, lambda key: key[:15]])
def test_a_key_that_a_server_repeats_in_an_error_is_hidden(status, form, monkeypatch):
    monkeypatch.setenv("MY_KEY", f" {KEY}\n")
    with serving(lambda _: (status, {"error": {"message": f'"Bad" key {form(KEY)}'}})) as url:
        assert "Bad" in refusal(lambda: ask(url))


def test_a_key_in_a_reply_is_not_cached_but_a_dummy_key_leaves_replies_alone(monkeypatch):
    def respond(request):
        said = request.headers["Authorization"]
        return 200, chat_response(said)[1] | {"model": said}

    with serving(respond) as url:
        monkeypatch.setenv("MY_KEY", KEY)
        assert ask(url) == "Bearer <hidden>"
        for path in filter(Path.is_file, list(Path().rglob("*"))):
            assert SECRET not in path.read_text()
            path.unlink()
        monkeypatch.setenv("MY_KEY", "EMPTY")
        assert ask(url) == "Bearer EMPTY"


@pytest.mark.parametrize(
    "url", [f"http://me:{SECRET}@127.0.0.1:1", f"http://127.0.0.1:1?k={SECRET}"]
)
def test_an_endpoint_s_url_may_hold_no_secret_and_is_not_quoted(url, monkeypatch):
    with pytest.raises(UserError, match=r"endpoint\.url") as failure:
        obstacle(url=url)
    monkeypatch.setenv("MY_URL", url)
    assert "MY_URL must be" in obstacle(url_variable="MY_URL")
    assert SECRET not in f"{failure.value} {obstacle(url_variable='MY_URL')}"


@pytest.mark.parametrize("pasted", [KEY, f"gsk_{SECRET}"])
def test_a_key_in_the_place_of_its_variable_is_not_quoted(pasted):
    problem = obstacle(url="http://127.0.0.1:1", key_variable=pasted)
    assert "by a name" in problem and SECRET not in problem


@pytest.mark.parametrize(
    ("token", "login"), [(KEY, ""), ("", f"me:{SECRET}@"), *((key, "") for key in MALFORMED[:2])]
)
def test_the_hub_s_token_and_a_mirror_s_password_are_hidden(token, login, monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", token)
    caplog.set_level(logging.DEBUG)
    with serving(lambda _: (403, b"", {"X-Error-Message": f"Bad token {token[:40]}"})) as url:
        template = url.replace("//", f"//{login}") + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        message = refusal(ModelDownload("a/b", "a" * 40, weights=True).check_access)
    assert message.startswith("HF_TOKEN has" if token in MALFORMED else "Could not download")
    assert SECRET not in caplog.text


@pytest.mark.parametrize("status", [200, 403])
def test_a_data_file_s_url_is_shown_without_its_password_or_query(status):
    with serving(lambda _: (status, b"other bytes")) as url:
        url = url.replace("//", f"//me:{SECRET}@") + f"/file?token={SECRET}"
        download = DataDownload("file", DataFile(url=url, checksum=f"sha256:{'0' * 64}"), None)
        assert "/file?<hidden>" in refusal(download.fetch)
    assert SECRET not in str(download)
