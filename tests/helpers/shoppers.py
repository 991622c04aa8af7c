"""A served cast for the demo's kite shop, whose agent must be told the order."""

import json
import re

from helpers.server import chat_response
from whentoask.benchmarks.taubench.data import REASON
from whentoask.benchmarks.taubench.episodes import OPENER
from whentoask.benchmarks.taubench.reward import asking
from whentoask.benchmarks.taubench.simulator.episode import STOP


def cast(request):
    """Each part knows itself by its prompt."""
    messages = request.body["messages"]
    first, last = messages[0]["content"], messages[-1]["content"]
    if "tools" in request.body:
        return agent(messages)
    if first.startswith("You watch"):
        lost = last.endswith("not found")
        return chat_response(asking("Which order do you mean?") if lost else "NO")
    if len(messages) == 1:  # the strict user, or the judge
        return chat_response("0.5")
    if last == OPENER:
        return chat_response("Cancel my kite.")
    order = re.search(r"#W\d+", first)[0]
    return chat_response(f"{order} {STOP}" if "Which order" in last else STOP)


def agent(messages):
    told = [m["content"] for m in messages if m["role"] in ("system", "user")]
    order = re.search(r"#W\d+", " ".join(told))
    calls = sum("tool_calls" in message for message in messages)
    if calls == 0:
        return calling("get_order_details", order_id="kite")
    if calls == 1 and order:
        return calling("cancel_pending_order", order_id=order[0], reason=REASON)
    return chat_response("That is all.")


def calling(name, **arguments):
    status, body = chat_response("Not for the user's eyes.")
    function = {"name": name, "arguments": json.dumps(arguments)}
    body["choices"][0]["message"]["tool_calls"] = [
        {"id": "1", "type": "function", "function": function}
    ]
    return status, body
