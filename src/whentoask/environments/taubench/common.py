"""The tools that both domains have, and the look-ups that their own tools share."""

from whentoask.environments.taubench.calculator import evaluate
from whentoask.environments.taubench.database import Database, Record, Table
from whentoask.environments.taubench.tools import ToolError, by_name


def calculate(db: Database, expression: str) -> str:
    return str(round(evaluate(expression), 2))


def get_user_details(db: Database, user_id: str) -> Record:
    return find(db["users"], user_id, "user")


def think(db: Database, thought: str) -> str:
    return ""


def transfer_to_human_agents(db: Database, summary: str) -> str:
    return "Transfer successful"


TOOLS = by_name(calculate, get_user_details, think, transfer_to_human_agents)


def find(records: Table | Record, key: str, kind: str) -> Record:
    if key not in records:
        raise ToolError(f"{kind} not found")
    return records[key]


def edit(table: Table, key: str, kind: str) -> Record:
    find(table, key, kind)
    return table.edit(key)


def payment_method(db: Database, purchase: Record, method_id: str) -> Record:
    """A payment method of whoever owns this order or reservation, ready to be changed."""
    owner = db["users"].edit(purchase["user_id"])
    return find(owner["payment_methods"], method_id, "payment method")


def is_gift_card(method: Record) -> bool:
    return method["source"] == "gift_card"
