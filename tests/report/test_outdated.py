"""Results meet only on the same items, and those that are outdated say so wherever they appear."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from helpers.own_files import OTHERS, contents, fill
from helpers.project import hooked
from helpers.whole import run_study, whentoask
from pypdf import PdfReader

from whentoask import load
from whentoask.core.errors import UserError
from whentoask.core.layout import EXAMPLES, REFERENCE
from whentoask.pipeline.experiments import keep_if_another
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.upkeep import mark_outdated
from whentoask.report.outdated import is_outdated
from whentoask.report.spreadsheets import read_csv
from whentoask.report.statistics.claims import judge_claims
from whentoask.report.statistics.outcome_table import on_items
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import Measure
from whentoask.report.statistics.verdicts import difference

pytestmark = pytest.mark.usefixtures("no_figures")

RESULTS = Path("results/demo")
POLICY = """
def reply(chat):
    return "Clarify: Which?" if len(chat[-1]["content"]) % 2 else "Answer: 1"
"""


def run(root, name=None):
    own = {
        "models": ["mine"],
        "methods": ["base"],
        "datasets": {"notices": {"path": "notices.csv"}},
    }
    models = {"mine": {"python": "policy.py:reply", "studies": []}}
    return run_study(root, "own", own, report=False, scale="demo", name=name, models=models)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "notices.csv", tmp_path)
    Path("policy.py").write_text(POLICY)
    run(tmp_path)
    return tmp_path


def edit_data(column=None, change=None, separator=","):
    table = pd.read_csv("notices.csv", dtype=str, keep_default_na=False)
    if column:
        table[column] = [cell and change(cell) for cell in table[column]]
    table.to_csv("notices.csv", index=False, sep=separator)


def flipped(label):
    return "no" if label == "yes" else "yes"


def run_only_pacific(*config):
    """What that run does before its first job."""
    mark_outdated(Plan("demo", ["pacific"], list(map(Path, config))))


def is_marked():
    return (RESULTS / "outcomes/own/outdated.txt").exists()


@pytest.mark.parametrize("config", [[], ["mine.yaml"]])
def test_a_run_of_another_study_marks_what_is_outdated_and_unmarks_it(here, config):
    for file, old, new in [
        ("notices.csv", "?", "??"),
        ("mine.yaml", '"methods"', '"max_new_tokens": 5, "methods"'),
        ("policy.py", "% 2", "% 3"),
    ]:
        text = Path(file).read_text()
        Path(file).write_text(text.replace(old, new))
        run_only_pacific(*config)
        assert is_marked(), file
        Path(file).write_text(text)
        run_only_pacific(*config)
        assert not is_marked(), file


def test_results_stay_current_if_the_file_is_saved_again_or_a_method_is_added(here):
    edit_data(separator=";")
    config = json.loads(Path("mine.yaml").read_text())
    config["studies"]["own"]["methods"] += ["ambig_aware"]
    Path("mine.yaml").write_text(json.dumps(config))
    run_only_pacific()
    assert not load(RESULTS).metrics["outdated"].any()


def test_results_of_an_earlier_release_are_checked_by_their_config(here):
    shutil.rmtree(RESULTS / "logs/origins")
    edit_data("question", str.upper)
    run_only_pacific("mine.yaml")
    assert is_marked()
    run(here)
    assert not is_marked()


def test_a_config_that_gives_the_stored_results_clears_the_mark(here):
    shutil.copy("mine.yaml", "first.yaml")
    text = Path("mine.yaml").read_text()
    Path("mine.yaml").write_text(text.replace('"methods"', '"max_new_tokens": 5, "methods"'))
    run_only_pacific()
    assert is_marked()
    mark_outdated(Plan("demo", ["own"], Path("first.yaml")))
    run_only_pacific()
    assert not is_marked()


def test_a_copy_of_the_folder_and_a_kept_experiment_follow_their_own_data(here, monkeypatch):
    copy = shutil.copytree(here, here.with_name(f"{here.name} copy"))
    keep_if_another(RESULTS, RESULTS / "outcomes/own", "another")
    (kept,) = RESULTS.glob("named/kept-*")
    edit_data("question", str.upper)
    assert is_outdated(kept, "own") and not is_outdated(copy / RESULTS, "own")
    monkeypatch.chdir(copy)
    edit_data("question", str.lower)
    assert is_outdated(RESULTS, "own")


def test_every_command_says_that_results_are_outdated(here):
    def outputs():
        source = "--from", RESULTS
        for name in ("a.tex", "a.md", "a.csv"):
            whentoask("table", *source, "--to", name)
            yield Path(name).read_text()
        whentoask("figure", *source, "--to", "a.svg")
        yield Path("a.svg").read_text()
        yield whentoask("show", "own", "--method", "base")
        yield whentoask("compare", "default", "default")
        yield Path("results/comparison/tables/own.tex").read_text()

    assert not any("outdated" in text for text in outputs())
    edit_data("question", str.upper)  # and no run has followed
    assert all("outdated" in text for text in outputs())
    assert read_csv(Path("results/comparison/own.csv"))["outdated"].all()
    assert load(RESULTS).metrics["outdated"].all() and load(RESULTS).outcomes["outdated"].all()


@pytest.mark.slow
def test_a_report_marks_them_and_goes_twice_into_its_folder(here):
    def reported():
        with hooked("draw_one_size"):
            printed = whentoask("report", "--from", RESULTS, "--to", "talk")
        pages = [
            page for name in ("paper", "supplement") for page in PdfReader(f"talk/{name}.pdf").pages
        ]
        patterns = [
            "report.html",
            "numbers.tex",
            "tables/own/*",
            "figures/own/*.svg",
            "figures/own/*.txt",
        ]
        files = [path for pattern in patterns for path in Path("talk").glob(pattern)]
        assert len(files) > 10
        texts = [printed, *(page.extract_text() for page in pages), *map(Path.read_text, files)]
        return ["outdated" in text.lower() for text in texts]

    others = fill(Path("talk"), [*OTHERS[:2], "figures/own/drawing.pdf"])
    assert not any(reported())
    edit_data("question", str.upper)
    run_only_pacific()
    assert all(reported())
    assert read_csv(Path("talk/metrics.csv"))["outdated"].all()
    assert json.loads(Path("talk/headline.json").read_text()) == {}
    assert others.items() <= contents(Path("talk")).items()


def scored():
    whentoask("items", "notices", "--scale", "demo", "--config", "mine.yaml", "--to", "items.jsonl")
    ids = [json.loads(line)["id"] for line in Path("items.jsonl").read_text().splitlines()]
    Path("never.jsonl").write_text("\n".join(json.dumps({"id": id, "asked": 0}) for id in ids))
    options = "--benchmark", "notices", "--scale", "demo", "--config", "mine.yaml"
    return whentoask("score", "never.jsonl", *options, "--to", "scored")


@pytest.mark.parametrize(
    ("column", "change"),
    [("ambiguous", flipped), ("answer", "not {}".format), ("question", "Say, {}".format)],
)
def test_results_on_other_labels_answers_or_questions_do_not_meet(here, column, change):
    scored()
    gaps = read_csv(Path("scored/differences.csv")).query(
        "method == 'direct' and metric == 'macro_f1'"
    )
    assert gaps["value"].tolist() == [0]  # as they are the same policy

    if column == "answer":  # as an earlier release stored it
        (RESULTS / "outcomes/own/items.parquet").unlink()
    edit_data(column, change)
    assert "are left out, since the labels, text or answers of notices differ" in scored()
    assert "direct" not in set(read_csv(Path("scored/differences.csv"))["method"])
    after = run(here, name="after")
    with pytest.raises(UserError, match="cannot be compared in own"):
        whentoask("compare", "default", "after")
    chosen = "--methods", "base", "--metrics", "macro_f1", "--to", "a.csv"
    whentoask("table", "--from", RESULTS, "--from", after, *chosen)
    assert len(pd.read_csv("a.csv").filter(like="Macro F1").columns) == 2


def test_other_samples_of_a_benchmark_get_columns_of_their_own(tmp_path):
    def columns(*options):
        whentoask("table", *options, "--metrics", "accuracy", "--to", tmp_path / "a.csv")
        return list(pd.read_csv(tmp_path / "a.csv").columns[1:])

    alone = shutil.copy(REFERENCE / "metrics.csv", tmp_path)  # as in a report's folder
    assert len(columns("--from", Path(alone).parent, "--study", "colorgrid")) == 2
    simmc = "--study", "bace", "--methods"
    assert len(columns(*simmc, "sft,grpo")) == 1
    assert [name.partition(" (")[2] for name in columns(*simmc, "sft,procot")] == [
        "767 items)",
        "159 items)",
    ]


def test_repeated_options_add_up_in_order(tmp_path):
    whentoask(
        *("table", "--study", "bace", "--study", "pacific", "--methods", "sft"),
        *("--metrics", "ask_auroc", "--to", tmp_path / "a.csv"),
    )
    headings = ["Method", "SIMMC: AUROC", "PACIFIC: AUROC"]
    assert list(pd.read_csv(tmp_path / "a.csv").columns) == headings

    first, second = tmp_path / "first.yaml", tmp_path / "second.yaml"
    first.write_text("seeds: [4]\nstudies: {pacific: {max_new_tokens: 5}}")
    second.write_text("studies: {pacific: {max_new_tokens: 6}}")
    for files, tokens in [((first, second), 6), ((second, first), 5)]:
        plan = Plan("demo", ["pacific"], files)
        assert (plan.config.seeds, plan.studies["pacific"].settings.max_new_tokens) == ([4], tokens)
    second.write_text("seeds: [x]")
    with pytest.raises(UserError, match=r"second\.yaml"):
        whentoask("plan", "--config", second, "--config", tmp_path / "second.yaml")
    with pytest.raises(UserError, match="--scale takes one value"):
        whentoask("plan", "--scale", "laptop", "--scale=demo")


def test_a_plug_ins_rows_follow_the_file_that_it_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.py").write_text(
        "from pathlib import Path\nfrom whentoask import plugins\n@plugins.benchmark\ndef rows():\n"
        "    for n in range(int(Path('count').read_text())):\n"
        "        yield {'question': f'Train {n}?', 'ambiguous': n % 2}\n"
    )
    Path("mine.yaml").write_text("plugins: [rows.py]")
    for count in (20, 80):
        Path("count").write_text(str(count))
        printed = whentoask("items", "rows", "--config", "mine.yaml", "--to", "items.jsonl")
        assert printed.startswith(f"{count // 4} prompts")


def test_the_version_is_printed():
    assert whentoask("--version").startswith(f"whentoask {version('whentoask')}")


def test_a_claim_compares_on_the_items_that_both_sides_had():
    results = StudyResults(REFERENCE, "apa")
    model = results.index.settings["models"][0]
    few, many = (
        Measure(dataset="ambigqa", method=name, metric="ask_rate")
        for name in ("sample_rep", "oracle")
    )
    ours, theirs = (results.rows_of(model, measure) for measure in (few, many))
    shared = theirs[theirs["item"].isin(ours["item"])]
    assert shared["asked"].mean() != theirs["asked"].mean()
    gap = difference(results, (model, few), (model, many))
    assert gap.value == pytest.approx(ours["asked"].mean() - shared["asked"].mean())


def test_a_cut_leaves_out_a_seed_that_met_only_a_stray_part_of_the_items():
    def seeds_kept(by_seed, items):
        rows = [(seed, item) for seed, met in enumerate(by_seed) for item in met]
        cut = on_items(pd.DataFrame(rows, columns=["seed", "item"]), set(items))
        return cut.groupby("seed")["item"].sum().to_dict()

    assert seeds_kept(["abc", "abc"], "ab") == {0: "ab", 1: "ab"}
    folds = ["abc", "def", "gha"]
    assert seeds_kept(folds, "abc") == {0: "abc"}
    assert seeds_kept(folds, "ab") == {0: "ab"}
    assert seeds_kept(folds, "abcdef") == {0: "abc", 1: "def"}
    assert seeds_kept(folds, "be") == {0: "b", 1: "e"}  # since no whole seeds have met them all


def test_a_claim_counts_only_the_seeds_that_met_the_shared_items():
    results = StudyResults(REFERENCE, "bace")
    claim = results.spec.claims["bace_earns_what_sft_does"]
    against_prompt = claim.model_copy(update={"against": {"method": "procot"}})
    results.spec.claims["mine"] = against_prompt
    (row,) = (row for row in judge_claims(results) if row["claim"] == "mine")
    assert (row["n_items"], row["n_seeds"], row["verdict"]) == (159, 1, "not_run")
