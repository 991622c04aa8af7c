"""Nothing that a user, a file or a model wrote can give orders to a terminal."""

import io
import logging

import pytest
from rich.console import Console

from whentoask.core import terminal
from whentoask.core.errors import UserError
from whentoask.core.terminal import as_text, say, show_table
from whentoask.data.items.dataset import read_dataset
from whentoask.data.items.layout import Layout
from whentoask.pipeline.logs import logging_to

ORDERS = "a\x1b[2Jb\x9bc\u202ed\u2066e"
CLEANED = "a\ufffd[2Jb\ufffdc\ufffdd\ufffde"


def test_controls_are_replaced_and_every_script_is_kept():
    assert as_text(ORDERS) == CLEANED
    assert as_text("over\rwritten\r\n\udcff") == "over\ufffdwritten\n\ufffd"
    ordinary = "José\t研究\n\u05e9\u05dc\u05d5\u05dd\u200f \u0645\u06cc\u200c\u0631\u0648\u0645"
    assert as_text(ordinary) == ordinary


def test_lines_cells_and_headings_are_cleaned(capsys):
    say(ORDERS)
    show_table([ORDERS], [[ORDERS]])
    assert capsys.readouterr().out.count(CLEANED) == 3


def test_a_refusal_that_quotes_a_file_is_cleaned(tmp_path):
    (file := tmp_path / "a.csv").write_text(f"{ORDERS},ambiguous\nq,no", encoding="utf-8")
    with pytest.raises(UserError) as refusal:
        read_dataset(Layout(path=file))
    assert CLEANED.lower() in str(refusal.value)


def test_what_a_job_logs_and_its_traceback_are_cleaned(tmp_path, capsys):
    with pytest.raises(UserError) as failure, logging_to(tmp_path / "job.log"):
        logging.getLogger("whentoask.job").info("It said %s :smile:", ORDERS)
        raise RuntimeError(ORDERS)
    logged = (tmp_path / "job.log").read_text(encoding="utf-8")
    assert f"RuntimeError: {CLEANED}" in str(failure.value)
    assert f"It said {CLEANED} :smile:" in capsys.readouterr().err
    assert "Traceback" in logged and f"It said {CLEANED}" in logged and "\x1b" not in logged


def test_the_name_on_a_progress_bar_is_cleaned(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "starts", [])
    monkeypatch.setattr(terminal, "console", Console(file=io.StringIO(), force_terminal=True))
    with terminal.progress(ORDERS, 1) as reach:
        reach(1)
    assert CLEANED in terminal.console.file.getvalue()
