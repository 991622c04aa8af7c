"""A domain's tasks, tools and records read alike in both forms, or their fault is named."""

import json

import pytest

from whentoask.benchmarks.taubench.simulator.domains import (
    read_domain,
    read_table,
    read_tasks,
    read_tool_schemas,
)
from whentoask.core.errors import UserError

TASKS = """
from nowhere import Action, Task

TASKS = [
    Task(
        annotator="0",
        user_id="ada",
        instruction="You want " "a refund.",
        actions=[Action(name="refund", kwargs={"amounts": [-1, 2.0], "all": True})],
        outputs=["3"],
    ),
]
"""
TASK = {
    "user_id": "ada",
    "instruction": "You want a refund.",
    "actions": [{"name": "refund", "kwargs": {"amounts": [-1, 2.0], "all": True}}],
    "outputs": ["3"],
}
SCHEMA = {"function": {"name": "wave", "parameters": {}, "description": "Hi."}, "type": "function"}
TOOL = f"""
raise SystemExit("this file has been run")

class Wave:
    @staticmethod
    def get_info():
        "What the agent is told."
        return {SCHEMA}
"""


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        file = tmp_path / name
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    return write


def test_both_forms_give_the_same_tasks_with_their_numbers_unconverted(write):
    for file in (write("tasks.py", TASKS), write("tasks.json", [TASK])):
        assert json.dumps([task.model_dump() for task in read_tasks(file)]) == json.dumps([TASK])


def test_both_forms_give_the_same_schemas_with_their_keys_in_order(write):
    schemas = read_tool_schemas([write("wave.py", TOOL), write("tools.json", [SCHEMA])])
    assert json.dumps(schemas) == json.dumps([SCHEMA, SCHEMA])


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("tasks.py", TASKS + "print(TASKS)", "only imports and one assignment"),
        ("tasks.py", "TASKS = list()", "only imports and one assignment"),
        ("tasks.py", TASKS.replace('"ada"', "input()"), "task 0: the value on line 7"),
        ("tasks.py", TASKS.replace("name=", ""), "task 0: the value on line 9"),
        ("tasks.py", TASKS.replace('outputs=["3"]', "**{}"), "task 0: the value on line 5"),
        ("tasks.py", TASKS.replace("True", "{1}"), r"tasks\.0\.actions\.0\.kwargs\.all"),
        ("tasks.py", TASKS[:-3], "not valid Python.*line 4"),
        ("tasks.py", "\0", "not valid Python"),
        ("tasks.json", [TASK, TASK | {"outputs": [3]}], r"tasks\.1\.outputs\.0"),
        ("tasks.json", TASK, "valid list"),
        ("tasks.json", "[\n{", "not valid JSON.*line 2"),
    ],
)
def test_a_malformed_file_of_tasks_is_named_with_the_place(write, name, content, complaint):
    with pytest.raises(UserError, match=f"(?s){name}.*{complaint}"):
        read_tasks(write(name, content))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("wave.py", TOOL.replace("get_info", "info"), "one function get_info"),
        ("wave.py", TOOL + TOOL, "one function get_info"),
        ("wave.py", TOOL.replace("'wave'", "__name__"), "line 8 is not a literal"),
        ("tools.json", [SCHEMA, {"type": "function"}], r"tools\.1\.function"),
    ],
)
def test_a_malformed_schema_is_named_with_the_place(write, name, content, complaint):
    with pytest.raises(UserError, match=f"(?s){name}.*{complaint}"):
        read_tool_schemas([write(name, content)])


@pytest.mark.parametrize("record", [{"name": "Bo"}, ["email"]])
def test_a_malformed_record_is_named(write, record):
    with pytest.raises(UserError, match=r"(?s)users\.json.*bo_2"):
        read_table(write("users.json", {"ada": {"email": ""}, "bo_2": record}), ["email"])


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*tasks\.py"):
        read_tasks(tmp_path / "tasks.py")
    with pytest.raises(UserError, match="products, users"):
        read_domain("retail", {"orders": tmp_path / "orders.json"})
    with pytest.raises(UserError, match="Did you mean 'airline'"):
        read_domain("airlines", {})
