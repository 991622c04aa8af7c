"""The retail domain: cancel or modify a pending order, return or exchange a delivered one."""

from whentoask.benchmarks.taubench.simulator import tools
from whentoask.benchmarks.taubench.simulator.tools import (
    Database,
    Record,
    ToolError,
    by_name,
    edit,
    find,
    is_gift_card,
    payment_method,
)

# Each table, with the fields that the tools need in its records.
TABLES = {
    "orders": ("user_id", "items", "status", "payment_history"),
    "products": ("name", "product_id", "variants"),
    "users": ("name", "address", "email", "payment_methods"),
}
REASONS_TO_CANCEL = ("no longer needed", "ordered by mistake")


def find_user_id_by_email(db: Database, email: str) -> str:
    for user_id, user in db["users"].items():
        if user["email"].lower() == email.lower():
            return user_id
    raise ToolError("user not found")


def find_user_id_by_name_zip(db: Database, first_name: str, last_name: str, zip: str) -> str:
    for user_id, user in db["users"].items():
        if (
            user["name"]["first_name"].lower() == first_name.lower()
            and user["name"]["last_name"].lower() == last_name.lower()
            and user["address"]["zip"] == zip
        ):
            return user_id
    raise ToolError("user not found")


def get_order_details(db: Database, order_id: str) -> Record:
    return find(db["orders"], order_id, "order")


def get_product_details(db: Database, product_id: str) -> Record:
    return find(db["products"], product_id, "product")


def list_all_product_types(db: Database) -> dict[str, str]:
    ids = {product["name"]: product["product_id"] for product in db["products"].values()}
    return dict(sorted(ids.items()))


def modify_user_address(
    db: Database,
    user_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    user = edit(db["users"], user_id, "user")
    user["address"] = _address(address1, address2, city, state, country, zip)
    return user


def modify_pending_order_address(
    db: Database,
    order_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    order = _order(db, order_id, "pending", to_be="modified")
    order["address"] = _address(address1, address2, city, state, country, zip)
    return order


def cancel_pending_order(db: Database, order_id: str, reason: str) -> Record:
    order = _order(db, order_id, "pending", to_be="cancelled")
    if reason not in REASONS_TO_CANCEL:
        raise ToolError("invalid reason")
    for row in list(order["payment_history"]):  # a quirk: earlier refunds are refunded too
        _transact(db, order, "refund", row["amount"], row["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


def modify_pending_order_payment(db: Database, order_id: str, payment_method_id: str) -> Record:
    order = _order(db, order_id, "pending", to_be="modified")
    method = payment_method(db, order, payment_method_id)
    paid, *later = order["payment_history"]
    if later or paid["transaction_type"] != "payment":
        raise ToolError("there should be exactly one payment for a pending order")
    if paid["payment_method_id"] == payment_method_id:
        raise ToolError("the new payment method should be different from the current one")
    _check_balance(method, paid["amount"], to_pay_for="the order")

    _transact(db, order, "payment", paid["amount"], payment_method_id)
    _transact(db, order, "refund", paid["amount"], paid["payment_method_id"])
    return order


def modify_pending_order_items(
    db: Database,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    order = _order(db, order_id, "pending", to_be="modified")
    difference = _price_difference(db, order, item_ids, new_item_ids)  # a quirk: never rounded
    method = payment_method(db, order, payment_method_id)
    _check_balance(method, difference, to_pay_for="the new item")

    kind = "payment" if difference > 0 else "refund"
    _transact(db, order, kind, abs(difference), payment_method_id)
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        item = _item(order, old_id)  # a quirk: this may be one that has just been swapped in
        variant = _variants(db, item)[new_id]
        item.update(item_id=new_id, price=variant["price"], options=variant["options"])
    order["status"] = "pending (item modified)"
    return order


def exchange_delivered_order_items(
    db: Database,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    order = _order(db, order_id, "delivered", to_be="exchanged")
    difference = round(_price_difference(db, order, item_ids, new_item_ids), 2)
    method = payment_method(db, order, payment_method_id)
    _check_balance(method, difference, to_pay_for="the price difference")

    order.update(
        status="exchange requested",
        exchange_items=sorted(item_ids),
        exchange_new_items=sorted(new_item_ids),
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=difference,
    )
    return order


def return_delivered_order_items(
    db: Database, order_id: str, item_ids: list[str], payment_method_id: str
) -> Record:
    order = _order(db, order_id, "delivered", to_be="returned")
    method = payment_method(db, order, payment_method_id)
    original_id = order["payment_history"][0]["payment_method_id"]
    if not is_gift_card(method) and payment_method_id != original_id:
        raise ToolError(
            "payment method should be either the original payment method or a gift card"
        )
    if _lacking(order, item_ids):
        raise ToolError("some item not found")

    order.update(
        status="return requested",
        return_items=sorted(item_ids),
        return_payment_method_id=payment_method_id,
    )
    return order


TOOLS = tools.TOOLS | by_name(
    cancel_pending_order,
    exchange_delivered_order_items,
    find_user_id_by_email,
    find_user_id_by_name_zip,
    get_order_details,
    get_product_details,
    list_all_product_types,
    modify_pending_order_address,
    modify_pending_order_items,
    modify_pending_order_payment,
    modify_user_address,
    return_delivered_order_items,
)


def _order(db: Database, order_id: str, status: str, to_be: str) -> Record:
    order = edit(db["orders"], order_id, "order")
    if order["status"] != status:
        raise ToolError(f"non-{status} order cannot be {to_be}")
    return order


def _address(*lines: str) -> Record:
    fields = ("address1", "address2", "city", "state", "country", "zip")
    return dict(zip(fields, lines, strict=True))


def _item(order: Record, item_id: str) -> Record:
    return next(item for item in order["items"] if item["item_id"] == item_id)


def _variants(db: Database, item: Record) -> Record:
    return db["products"][item["product_id"]]["variants"]


def _lacking(order: Record, item_ids: list[str]) -> list[str]:
    """The ids that are listed more often than the order holds them."""
    held = [item["item_id"] for item in order["items"]]
    return [item_id for item_id in item_ids if item_ids.count(item_id) > held.count(item_id)]


def _price_difference(db: Database, order: Record, old_ids: list[str], new_ids: list[str]) -> float:
    """Check a swap of items, and work out how much more the new ones cost."""
    if lacking := _lacking(order, old_ids):
        raise ToolError(f"{lacking[0]} not found")
    if len(old_ids) != len(new_ids):
        raise ToolError("the number of items to be exchanged should match")
    difference = 0
    for old_id, new_id in zip(old_ids, new_ids, strict=True):
        item = _item(order, old_id)
        variant = _variants(db, item).get(new_id)
        if not variant or not variant["available"]:
            raise ToolError(f"new item {new_id} not found or available")
        difference += variant["price"] - item["price"]
    return difference


def _check_balance(method: Record, amount: float, to_pay_for: str) -> None:
    if is_gift_card(method) and method["balance"] < amount:
        raise ToolError(f"insufficient gift card balance to pay for {to_pay_for}")


def _transact(db: Database, order: Record, kind: str, amount: float, method_id: str) -> None:
    """Add a `payment` or a `refund` to the order's history. Only a gift card has a balance."""
    method = payment_method(db, order, method_id)
    if is_gift_card(method):
        method["balance"] = round(method["balance"] + (amount if kind == "refund" else -amount), 2)
    order["payment_history"].append(
        {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
    )
