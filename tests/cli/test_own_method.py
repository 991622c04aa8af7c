"""A researcher's path: predictions in and a table out, experiments, plug-ins and exports."""

import json
import re
import runpy
import shlex
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
from helpers.latex import compiled
from helpers.whole import run_study, whentoask
from peft import AutoPeftModelForCausalLM
from pypdf import PdfReader
from transformers import AutoModelForCausalLM, AutoTokenizer

from whentoask import items, load
from whentoask.benchmarks.pacific.environment import PacificTranscript
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.layout import EXAMPLES, PROJECT
from whentoask.pipeline.plan import Plan
from whentoask.report.spreadsheets import read_csv

DEMO = ["--benchmark", "pacific", "--scale", "demo"]
SETTINGS = {
    "models": ["m"],
    "methods": ["sft", "dpo"],
    "max_new_tokens": 8,
    "sft": {"learning_rate": 2e-2, "epochs": 3},
}


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    """Two named experiments, which differ in DPO's learning rate."""
    root, models = tmp_path_factory.mktemp("own_method"), {"m": {"path": str(tiny())}}
    for name, rate in {"slow": 1e-5, "fast": 2e-2}.items():
        settings = SETTINGS | {"dpo": {"learning_rate": rate, "snapshots": 0}}
        run_study(root, "pacific", settings, report=False, scale="demo", name=name, models=models)
    return root


@pytest.fixture
def root(finished, tmp_path_factory):
    return shutil.copytree(finished, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)


@pytest.fixture
def here(root, monkeypatch):
    monkeypatch.chdir(root)
    return root / "results/demo/named/slow"


@pytest.fixture
def said(here):
    (file,) = here.glob("../../runs/predict/pacific/sft_test-*/transcripts.jsonl")
    return list(read_records(file, PacificTranscript))


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def labels(said):
    return [{"id": one.query.id, "asked": one.item.ambiguous} for one in said]


def test_items_are_the_prompts_of_a_run_and_hold_no_label(said, tmp_path):
    whentoask("items", "pacific", "--scale", "demo", "--to", file := tmp_path / "items.jsonl")
    lines = list(map(json.loads, file.read_text().splitlines()))
    assert [(line["id"], line["messages"]) for line in lines] == [
        (o.query.id, o.chat) for o in said
    ]
    assert set(lines[0]) == {"id", "messages", "group", "question", "context", "history", "split"}

    first = saved(tmp_path / "first.jsonl", labels(said))
    whentoask("items", "pacific", "--scale", "demo", "--after", first, "--to", file)
    replies = {line["id"]: line["messages"][-1] for line in map(json.loads, file.open())}
    asked = [one.query for one in said if one.item.ambiguous]
    assert replies == {q.id: {"role": "user", "content": q.recorded_reply} for q in asked}


def test_scoring_our_sft_s_outputs_gives_exactly_its_rows(here, said, tmp_path):
    rows = [
        {
            "id": one.query.id,
            "output": one.first.text,
            "answer": one.after_reply.text if one.asks(None) else None,
            "self_contained": one.control.text,
            "ask_score": one.ask_score,
            "capped": not all(turn.finished for turn in one.said(one.asks(None))),
        }
        for one in said
    ]
    file = saved(tmp_path / "mine.jsonl", rows)
    printed = whentoask("score", file, *DEMO, "--from", here, "--model", "m", "--to", tmp_path)
    key, numbers = ["slice", "metric"], ["value", "low", "high", "n", "n_groups"]
    mine = read_csv(tmp_path / "metrics.csv").query("method == 'mine'").set_index(key)[numbers]
    ours = load(here).metrics.query("method == 'sft' and variant == ''").set_index(key)[numbers]
    assert len(ours) > 30
    pd.testing.assert_frame_equal(mine.loc[ours.index], ours)

    gaps = read_csv(tmp_path / "differences.csv").dropna(subset="value")
    assert not gaps.query("method == 'sft'")[["value", "low", "high"]].any(axis=None)
    assert gaps.query("method == 'always_ask'")["value"].any()
    assert all(name in printed for name in ("DPO", "Never ask", "Best shortcut", "demo data"))
    assert (tmp_path / "figures/column/scores.pdf").exists()


@pytest.mark.usefixtures("one_size")
def test_decisions_alone_in_a_spreadsheet_are_scored_without_answers(here, said, tmp_path):
    lines = [f"{row['id']};{'Yes' if row['asked'] else 'no'};0,5" for row in labels(said)]
    (file := tmp_path / "mine.csv").write_text("\n".join(["Run 3", "ID;Asked;Ask score", *lines]))
    printed = whentoask("score", file, *DEMO, "--to", tmp_path)
    values = load(tmp_path).metrics.query("slice == 'all'").set_index(["method", "metric"])["value"]
    assert (values["mine", "macro_f1"], values["mine", "ask_auroc"]) == (1, 0.5)
    assert values["never_ask", "ask_rate"] == 0
    assert "final_accuracy" not in values["mine"]
    assert "no answer is scored" in printed


@pytest.mark.usefixtures("no_figures")
def test_wrong_ids_are_named_and_a_partial_file_is_marked(here, said, tmp_path):
    first, *others = labels(said)
    file = saved(tmp_path / "mine.jsonl", [*others, others[0], {"id": "nobody", "asked": 1}])
    with pytest.raises(UserError) as refusal:
        whentoask("score", file, *DEMO, "--to", tmp_path)
    unknown, repeated, missing = str(refusal.value).splitlines()[1:]
    assert "unknown" in unknown and unknown.endswith("nobody")
    assert "repeated" in repeated and repeated.endswith(others[0]["id"])
    assert "--partial" in missing and missing.endswith(first["id"])

    whentoask("score", saved(file, others), *DEMO, "--from", here, "--partial", "--to", tmp_path)
    rows = read_csv(tmp_path / "metrics.csv").query("metric == 'macro_f1'")
    assert set(rows["n"]) == {len(others)}
    assert set(rows.query("method == 'mine'")["variant"]) == {"partial"}
    with pytest.raises(UserError, match="simmc is interactive"):
        whentoask("score", file, "--benchmark", "simmc", "--scale", "demo", "--to", tmp_path)


def test_named_experiments_train_sft_once_and_survive_pruning(root, here):
    trained = root / "results/demo/runs/train/pacific"
    (stray := trained / "sft-000000000000").mkdir()
    whentoask("prune", "--delete")
    assert not stray.exists()
    assert sorted(path.name[:3] for path in trained.iterdir()) == ["dpo", "dpo", "sft"]
    assert "Trained in" in whentoask("show", "pacific", "--name", "fast", "--method", "dpo")


@pytest.mark.usefixtures("one_size")
def test_compare_gives_paired_differences_and_the_setting_that_differs(here, tmp_path):
    printed = whentoask("compare", "slow", "fast", "--to", tmp_path)
    assert "No metric differs for: SFT" in printed
    assert pd.read_csv(tmp_path / "settings.csv").values.tolist() == [
        ["pacific: dpo.learning_rate", 1e-5, 0.02]
    ]
    chosen = "method == 'dpo' and variant == '' and metric == 'invalid_rate' and slice == 'all'"
    slow, fast = (
        load(here.with_name(n)).metrics.query(chosen)["value"].item() for n in ("slow", "fast")
    )
    gap = (
        read_csv(tmp_path / "pacific.csv").query(chosen.partition(" and slice")[0])["value"].item()
    )
    assert gap == pytest.approx(fast - slow, abs=1e-5) != 0
    assert (tmp_path / "figures/pacific.pdf").exists()
    with pytest.raises(UserError, match="Did you mean 'slow'"):
        whentoask("compare", "slo", "fast")
    with pytest.raises(UserError, match="--from once"):
        whentoask("report", "--from", here, "--from", here.with_name("fast"))


def test_a_list_makes_a_sweep_and_another_config_s_outcomes_are_kept(root, tiny, tmp_path):
    shutil.copytree(root / "results/demo/runs", tmp_path / "results/demo/runs")
    settings = SETTINGS | {"dpo": {"learning_rate": [1e-5, 2e-2], "snapshots": 0}}
    options = {"report": False, "scale": "demo", "models": {"m": {"path": str(tiny())}}}
    results = run_study(tmp_path, "pacific", settings, **options)
    arms = load(results).outcomes.query("variant.str.contains('=')")[["method", "variant"]]
    assert arms.drop_duplicates().values.tolist() == [["dpo", "dpo.learning_rate=0.02"]]
    assert len(list(results.glob("runs/train/pacific/*"))) == 3

    (tmp_path / "other").mkdir()
    (tmp_path / "other/results").symlink_to(tmp_path / "results")
    run_study(tmp_path / "other", "pacific", SETTINGS | {"methods": ["sft"]}, **options)
    (kept,) = results.glob("named/kept-mine-*")
    assert "dpo" in set(load(kept).outcomes["method"]) - set(load(results).outcomes["method"])


@pytest.mark.parametrize("merge", [[], ["--merge"]])
def test_an_export_gives_the_same_outputs_in_plain_transformers(
    here, said, tmp_path, monkeypatch, merge
):
    folder = tmp_path / "mine"
    whentoask("export", "pacific", "--name", "slow", "--method", "sft", "--to", folder, *merge)
    monkeypatch.chdir(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained("mine")
    for kind in [AutoModelForCausalLM, *[AutoPeftModelForCausalLM] * (not merge)]:
        model = kind.from_pretrained("mine")
        for one in said[:4]:
            inputs = tokenizer.apply_chat_template(
                one.chat, add_generation_prompt=True, return_tensors="pt"
            )
            tokens = model.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
            assert tokenizer.decode(tokens, skip_special_tokens=True) == one.first.text
    assert len({stat.S_IMODE(file.stat().st_mode) for file in folder.glob("[!.]*")}) == 1
    assert "| Macro F1 |" in (folder / "README.md").read_text()

    first = said[0]
    (tmp_path / "table.txt").write_text(first.chat[0]["content"].partition("\n\n")[2])
    typed = f"{first.query.question}\n/new\n{first.query.question}\n"
    printed = whentoask("chat", "mine", "--context", "table.txt", input=typed)
    assert printed.count(f"score for asking {first.ask_score:+.2f}") == 2


def test_load_gives_frames_and_transcripts(here, said):
    results = load(here)
    assert set(results.claims["verdict"]) == {"not_run"}
    rows = results.transcripts("pacific", method="sft", variant="", should_ask=True)
    chats = {one.query.id: one.chat for one in said if one.item.ambiguous}
    assert {row.item: row.messages[: len(chats[row.item])] for row in rows.itertuples()} == chats
    assert load().transcripts("pacific").empty


def test_a_table_and_a_figure_take_one_s_own_choice_order_labels_and_width(tmp_path):
    (spec := tmp_path / "mine.yaml").write_text(
        "study: pacific\nmethods: [never_ask, sft]\nmetrics: [ask_rate, macro_f1]\n"
        "labels: {sft: Ours & 5%, ask_rate: Asks}"
    )
    whentoask(
        "table", spec, "--to", tmp_path / "a.tex", "--percent", "--digits", 1, "--no-intervals"
    )
    text, _ = compiled(tmp_path, [tmp_path / "a.tex"], "")
    value = load().metrics.query("study == 'pacific' and variant == '' and metric == 'macro_f1'")
    never, sft = (
        100 * value.query(f"method == '{m}'")["value"].item() for m in ("never_ask", "sft")
    )
    assert f"Method Asks Macro F1 Never ask 0.0 {never:.1f} Ours & 5%" in text
    assert f"{sft:.1f}" in text

    for file in ("a.pdf", "a.svg"):
        whentoask(
            "figure",
            spec,
            "--to",
            tmp_path / file,
            "--width",
            "acl-column",
            "--grey",
            "--kind",
            "bars",
        )
    assert PdfReader(tmp_path / "a.pdf").pages[0].mediabox.width == pytest.approx(
        3.03 * 72, abs=0.1
    )
    colours = pd.Series([(tmp_path / "a.svg").read_text()]).str.extractall('#(..)(..)(..)[;" ]')
    assert (colours.nunique(axis="columns") == 1).all()
    with pytest.raises(UserError, match="Did you mean 'grpo'"):
        whentoask("table", spec, "--methods", "sft,grp", "--to", tmp_path / "a.md")


PLUGINS = """
from whentoask import plugins

@plugins.prompt
def politely(text):
    return "Please. " + text

@plugins.user
def grumpy(asked):
    return "Look it up."

@plugins.benchmark
def trains():
    for hour in range(12):
        yield {"question": f"Train {hour}?", "ambiguous": hour % 2, "answer": hour, "reply": "Yes."}

def parrot(chat):
    said = chat[-1]["content"]
    return "Answer: 1" if said == "Look it up." else f"Clarify: {chat[0]['content'][:7]}?"
"""


def test_a_prompt_a_user_a_benchmark_and_a_model_in_python_plug_in(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    own = {
        "models": ["parrot"],
        "methods": ["base"],
        "user": "grumpy",
        "prompts": {"may_ask": "Ask me"},
    }
    config = {"plugins": ["mine.py"], "models": {"parrot": {"python": "mine.py:parrot"}}}
    results = load(run_study(tmp_path, "own", own, report=False, scale="demo", **config))
    for method, question in {"base": "Clarify: Ask me?", "politely": "Clarify: Please.?"}.items():
        rows = results.transcripts("own", dataset="trains", method=method)
        assert {tuple(turn["content"] for turn in chat[2:5]) for chat in rows["messages"]} == {
            (question, "Look it up.", "Answer: 1")
        }


def test_editing_a_plug_in_changes_just_its_jobs(tmp_path):
    for name in ("plugins.py", "plugins.yaml"):
        shutil.copy(EXAMPLES / name, tmp_path)

    def jobs(config=tmp_path / "plugins.yaml"):
        planned = Plan("demo", ["pacific", "bace"], config).jobs.values()
        return {job.name: job for job in planned if job.stage in ("train", "predict")}

    before, file = jobs(), tmp_path / "plugins.py"
    assert file.read_text().count("\n") < 40
    file.write_text(file.read_text().replace("0.5", "0.7"))
    changed = {
        (job.study, job.labels["method"]) for name, job in jobs().items() if name not in before
    }
    assert changed == {
        (s, m) for s in ("pacific", "bace") for m in ("costly_questions", "majority_vote")
    }
    assert jobs(None).keys() == before.keys() & jobs().keys()

    file.write_text("import nothing_at_all")
    with pytest.raises(UserError, match=r"plugins.py, line 1: ModuleNotFoundError"):
        jobs()


@pytest.mark.slow
@pytest.mark.usefixtures("one_size")
def test_the_docs_lead_from_a_classifier_to_a_latex_table(shared, tmp_path, monkeypatch):
    page = (PROJECT / "docs/your-method.md").read_text().split("\n## ")[1]
    blocks = re.findall("```(python|sh)\n(.*?)```", page, re.DOTALL)[:2]
    (_, script), (_, commands) = blocks
    assert sum(block.count("\n") for _, block in blocks) <= 25
    monkeypatch.chdir(tmp_path)
    for name in ("pacific", "abgcoqa", "iglu"):  # in place of the downloads
        items(name, data=shared / "data")
    Path("words.py").write_text(script)
    for program, *words in map(shlex.split, commands.replace("\\\n", "").splitlines()):
        runpy.run_path(*words) if program == "python" else whentoask(*words)
    text, _ = compiled(tmp_path, [tmp_path / "table.tex"], "")
    cell = r"\s*0\.\d\d \[0\.\d\d, 0\.\d\d\]\s*[↑↓]?"
    for line in ("Ours", "SFT", "Best shortcut", "Never ask"):
        assert re.search(line + 3 * cell, text), text
    assert "Macro F1 on PACIFIC, Abg-CoQA and IGLU" in text
    assert re.search(r"Never ask .*downarrow", Path("table.tex").read_text())
