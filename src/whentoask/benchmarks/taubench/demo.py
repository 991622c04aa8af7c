"""An invented kite shop, in the formats of τ-bench and of the logged contexts."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace

BIRDS = ("Wren", "Finch", "Heron", "Swift", "Plover", "Avocet", "Linnet", "Dunlin")
REASON = "no longer needed"
POLICY = "You serve a kite shop. Find the order, ask why, and then cancel it."
TOOLS = {"get_order_details": ["order_id"], "cancel_pending_order": ["order_id", "reason"]}


def write(workspace: Workspace) -> Statistics:
    write_shop(workspace.out)
    return {"customers": len(BIRDS)}


def write_shop(folder: Path) -> None:
    numbers = range(len(BIRDS))
    files = {
        "users": {bird.lower(): _user(at) for at, bird in enumerate(BIRDS)},
        "orders": {_order_id(at): _order(at) for at in numbers},
        "products": {"kite": {"name": "Kite", "product_id": "kite", "variants": {}}},
        "tools": [_schema(name, arguments) for name, arguments in TOOLS.items()],
        "tasks_train": [_task(at) for at in numbers[:4]],
        "tasks_test": [_task(at) for at in numbers[4:]],
    }
    for name, content in files.items():
        write_text(folder / "taubench" / "retail" / f"{name}.json", json.dumps(content))
    write_text(folder / "taubench" / "retail" / "wiki.md", POLICY)
    (folder / "infogain").mkdir()
    for name, part in (("train", numbers[:4]), ("val", numbers[4:])):
        table = pa.Table.from_pylist([_context(at) for at in part])
        pq.write_table(table, folder / "infogain" / f"{name}.parquet")


def _order_id(at: int) -> str:
    return f"#W{37 * at + 101}"


def _user(at: int) -> dict[str, Any]:
    return {
        "name": {"first_name": "Customer", "last_name": BIRDS[at]},
        "address": {"zip": "00000"},
        "email": f"{BIRDS[at].lower()}@example.com",
        "payment_methods": {"paypal_1": {"source": "paypal"}},
    }


def _order(at: int) -> dict[str, Any]:
    paid = {"transaction_type": "payment", "amount": 20, "payment_method_id": "paypal_1"}
    return {
        "user_id": BIRDS[at].lower(),
        "items": [],
        "status": "pending",
        "payment_history": [paid],
    }


def _schema(name: str, arguments: list[str]) -> dict[str, Any]:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": arguments}
    described = {"name": name, "description": name.replace("_", " "), "parameters": parameters}
    return {"type": "function", "function": described}


def _wish(at: int, whose: str) -> str:
    return f"{whose} name is Customer {BIRDS[at]}. Cancel {_order_id(at)} because {REASON}."


def _task(at: int) -> dict[str, Any]:
    cancel = {
        "name": "cancel_pending_order",
        "kwargs": {"order_id": _order_id(at), "reason": REASON},
    }
    return {
        "user_id": BIRDS[at].lower(),
        "instruction": _wish(at, "Your"),
        "actions": [cancel],
        "outputs": [],
    }


def _context(at: int) -> dict[str, Any]:
    dialogue = "User: Cancel my kite.\nTool[get_order_details]: Error: order not found"
    return {
        "prompt": [{"role": "user", "content": f"Context:\n{dialogue}\n\nYour task: decide."}],
        "reward_model": {"ground_truth": _wish(at, "Your"), "ground_truth_clean": _wish(at, "My")},
    }
