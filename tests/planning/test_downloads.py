"""Files and models are fetched from a loopback server, checked, and kept only if whole."""

import hashlib
import subprocess
import tarfile
from pathlib import Path

import pytest
from helpers.server import fake_clock, refusing, serving
from huggingface_hub import constants

from whentoask.core.errors import UserError
from whentoask.core.layout import RESOURCES
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import fetch
from whentoask.planning.config import DataFile
from whentoask.planning.downloads import DataDownload, ModelDownload, checksum

CONTENT = b'{"invented": true}\n'
OTHER = b"more"
REVISION = "a" * 40


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    return fake_clock(monkeypatch)


def download(url, data_dir=None):
    pin = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    return DataDownload("set/file.json", DataFile(url=url, bytes=19, checksum=pin), data_dir)


def files():
    return [path for path in Path("resources").rglob("*") if path.is_file()]


def test_a_download_is_checked_and_kept():
    with serving(lambda _: (200, CONTENT)) as url:
        download(url).fetch()
    assert [path.read_bytes() for path in files()] == [CONTENT]


def test_many_small_files_are_each_checked_and_packed(tmp_path):
    digest = hashlib.sha256(CONTENT).hexdigest()
    listing = tmp_path / "listing"
    listing.write_text(f"{digest}  raw/b\n{hashlib.sha256(OTHER).hexdigest()}  raw/a\n")

    def fetch(respond):
        with serving(respond) as url:
            file = DataFile(url=url, members=str(listing), checksum=checksum(listing, "sha256"))
            DataDownload("set/all.tar", file, None).fetch()

    with pytest.raises(UserError, match=r"is not the pinned set/all\.tar/raw/a"):
        fetch(lambda request: (200, b"tampered" if request.path == "/raw/a" else CONTENT))
    assert [path.read_bytes() for path in files()] == [CONTENT]  # the one that came first
    asked = []
    fetch(lambda request: asked.append(request.path) or (200, OTHER))
    assert asked == ["/raw/a"]
    with tarfile.open(*files()) as archive:
        found = [(member.name, archive.extractfile(member).read()) for member in archive]
    assert found == [("raw/b", CONTENT), ("raw/a", OTHER)]


def test_a_repacked_form_serves_only_where_the_official_one_is_absent(tmp_path):
    other = {"name": "other.zip", "checksum": f"sha256:{'0' * 64}"}
    file = DataFile(url="", checksum=f"sha256:{'1' * 64}", repacked=other)
    (tmp_path / "other.zip").write_bytes(CONTENT)
    with pytest.raises(UserError, match=r"is not the pinned other\.zip"):
        DataDownload("official.zip", file, tmp_path).as_at_hand().fetch()
    (tmp_path / "official.zip").touch()
    assert DataDownload("official.zip", file, tmp_path).as_at_hand().file == file


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((200, b"tampered"), "is not the pinned set/file.json"),
        ((404, b""), r"\(404\).*--data DIR"),
        ((200, CONTENT[:5], {"Content-Length": 19}), "Could not download"),
    ],
)
def test_a_bad_download_leaves_nothing_and_says_what_to_do(response, message):
    with serving(lambda _: response) as url, pytest.raises(UserError, match=message):
        download(url).fetch()
    assert not files()


def test_a_busy_server_is_waited_for_as_long_as_it_asks(waits):
    def respond(_):
        return (200, CONTENT) if sum(waits) >= 120 else (429, b"", {"Retry-After": 45})

    with serving(respond) as url:
        download(url).fetch()
    assert (waits, len(files())) == ([45, 45, 45], 1)


def test_no_network_points_to_the_data_option():
    with refusing() as url, pytest.raises(UserError, match=r"Check the network.*--data DIR"):
        download(url).fetch()


def test_a_data_folder_is_checked_too_and_never_falls_back_to_the_network(tmp_path):
    (tmp_path / "set").mkdir()
    with serving(lambda _: (200, CONTENT)) as url:
        local = download(url, tmp_path)
        with pytest.raises(UserError, match=r"has no set/file\.json"):
            local.fetch()
        (tmp_path / "set/file.json").write_bytes(CONTENT.replace(b"\n", b"\r\n"))
        with pytest.raises(UserError, match="do not open and save it"):
            local.fetch()
    (tmp_path / "set/file.json").write_bytes(CONTENT)
    local.fetch()
    assert local.done.read_bytes() == CONTENT


def test_a_blob_id_is_what_git_prints(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    printed = subprocess.check_output(["git", "hash-object", "file"], text=True).strip()
    assert checksum(tmp_path / "file", "git_blob") == f"git_blob:{printed}"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in for the Hub, whose `weights` and `status` a test may change."""
    state = {"weights": CONTENT, "status": 200}

    def respond(request):
        if request.path.startswith("/api/") and state.pop("busy", False):
            return 429, b"", {"Retry-After": 90}
        if request.path.startswith("/api/"):
            names = ["model.safetensors", "pytorch_model.bin", "onnx/config.json"]
            return 200, {"id": "a/b", "siblings": [{"rfilename": name} for name in names]}
        headers = {"ETag": hashlib.sha256(CONTENT).hexdigest(), "X-Repo-Commit": REVISION}
        gated = {"X-Error-Code": "GatedRepo"} if state["status"] != 200 else {}
        return state["status"], state["weights"], headers | gated

    with serving(respond) as url:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield state


def test_a_damaged_model_is_refused_and_the_next_try_mends_it(hub):
    model = ModelDownload("a/b", REVISION, weights=True)
    hub["weights"] = CONTENT.upper()
    with pytest.raises(UserError, match="arrived damaged"):
        model.fetch()
    assert not model.done.parent.exists()
    hub["weights"] = CONTENT
    model.fetch()
    assert sorted(path.name for path in files()) == ["fetched", "model.safetensors"]


def test_a_busy_hub_is_waited_for(hub, waits):
    hub["busy"] = True
    (model := ModelDownload("a/b", REVISION, weights=True)).fetch()
    assert (waits, model.done.exists()) == ([90], True)


def test_a_gated_model_says_how_to_get_access(hub):
    hub["status"] = 403
    with pytest.raises(UserError, match=r"Accept its licence.*HF_TOKEN"):
        ModelDownload("a/b", REVISION, weights=True).fetch()


def test_fetch_names_every_gated_model_before_it_downloads_anything(hub):
    hub["status"] = 403
    models = [ModelDownload(repo, REVISION, weights=True) for repo in ("a/b", "c/d")]
    with serving(lambda _: (200, CONTENT)) as url, pytest.raises(UserError) as refusal:
        fetch(Plan("demo", ["pacific"]), [download(url), *models])
    assert str(refusal.value).count("Accept its licence") == 2
    assert not RESOURCES.exists()
