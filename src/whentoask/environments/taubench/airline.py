"""The airline domain: book, change or cancel a reservation. No tool enforces the policy."""

from whentoask.environments.taubench import common
from whentoask.environments.taubench.common import edit, find, is_gift_card, payment_method
from whentoask.environments.taubench.database import Database, Record
from whentoask.environments.taubench.flights import (
    ARRIVAL,
    DEPARTURE,
    list_all_airports,
    priced,
    search_direct_flight,
    search_onestop_flight,
    with_fare,
)
from whentoask.environments.taubench.tools import CrashError, ToolError, by_name

# Each table, with the fields that the tools need in its records.
TABLES = {
    "flights": ("origin", "destination", DEPARTURE, ARRIVAL, "dates"),
    "reservations": (
        "user_id",
        "cabin",
        "flights",
        "passengers",
        "payment_history",
        "nonfree_baggages",
    ),
    "users": ("payment_methods", "reservations"),
}
NOW = "2024-05-15T15:00:00"
BAG_PRICE = 50
INSURANCE_PRICE = 30  # for each passenger
RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")


def get_reservation_details(db: Database, reservation_id: str) -> Record:
    return find(db["reservations"], reservation_id, "user")  # a quirk: "user not found"


def book_reservation(
    db: Database,
    user_id: str,
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: list[Record],
    passengers: list[Record],
    payment_methods: list[Record],
    total_baggages: int,
    nonfree_baggages: int,
    insurance: str,
) -> Record:
    user = edit(db["users"], user_id, "user")
    legs = [priced(db, leg, cabin, len(passengers)) for leg in flights]
    each = _fare(legs) + (INSURANCE_PRICE if insurance == "yes" else 0)
    total = len(passengers) * each + BAG_PRICE * nonfree_baggages
    _check_payments(user["payment_methods"], payment_methods, total)
    _take_payments(user["payment_methods"], payment_methods)

    unused = (new_id for new_id in RESERVATION_IDS if new_id not in db["reservations"])
    reservation_id = next(unused, RESERVATION_IDS[-1])  # a quirk: the fourth replaces the third
    reservation = {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": legs,
        "passengers": passengers,
        "payment_history": payment_methods,
        "created_at": NOW,
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    db["reservations"].put(reservation_id, reservation)
    user["reservations"].append(reservation_id)
    return reservation


def cancel_reservation(db: Database, reservation_id: str) -> Record:
    reservation = _reservation(db, reservation_id)
    # Quirks: no balance is restored, and nothing stops a second cancellation.
    reservation["payment_history"] += [
        {"payment_id": row["payment_id"], "amount": -row["amount"]}
        for row in reservation["payment_history"]
    ]
    reservation["status"] = "cancelled"
    return reservation


def update_reservation_passengers(
    db: Database, reservation_id: str, passengers: list[Record]
) -> Record:
    reservation = _reservation(db, reservation_id)
    if len(passengers) != len(reservation["passengers"]):
        raise ToolError("number of passengers does not match")
    reservation["passengers"] = passengers
    return reservation


def update_reservation_baggages(
    db: Database, reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
) -> Record:
    reservation = _reservation(db, reservation_id)
    added = max(0, nonfree_baggages - reservation["nonfree_baggages"])
    _charge(db, reservation, payment_id, BAG_PRICE * added)
    reservation.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
    return reservation


def update_reservation_flights(
    db: Database, reservation_id: str, cabin: str, flights: list[Record], payment_id: str
) -> Record:
    reservation = _reservation(db, reservation_id)
    seats = len(reservation["passengers"])
    booked = reservation["flights"] if cabin == reservation["cabin"] else []
    legs = [_as_booked(leg, booked) or priced(db, leg, cabin, seats) for leg in flights]
    _charge(db, reservation, payment_id, seats * (_fare(legs) - _fare(reservation["flights"])))
    reservation["flights"] = legs  # a quirk: the record keeps its old cabin and airports
    return reservation


def send_certificate(db: Database, user_id: str, amount: float) -> str:
    methods = edit(db["users"], user_id, "user")["payment_methods"]
    for new_id in CERTIFICATE_IDS:
        if new_id not in methods:
            methods[new_id] = {"source": "certificate", "amount": amount, "id": new_id}
            return f"Certificate {new_id} added to user {user_id} with amount {amount}."
    raise CrashError(f"no certificate is left for user {user_id}")


TOOLS = common.TOOLS | by_name(
    book_reservation,
    cancel_reservation,
    get_reservation_details,
    list_all_airports,
    search_direct_flight,
    search_onestop_flight,
    send_certificate,
    update_reservation_baggages,
    update_reservation_flights,
    update_reservation_passengers,
)


def _reservation(db: Database, reservation_id: str) -> Record:
    return edit(db["reservations"], reservation_id, "reservation")


def _fare(legs: list[Record]) -> int:
    return sum(leg["price"] for leg in legs)


def _as_booked(leg: Record, booked: list[Record]) -> Record | None:
    """A leg that is already booked keeps its price, even if the flight has left."""
    for old in booked:
        if old["flight_number"] == leg["flight_number"] and old["date"] == leg["date"]:
            return with_fare(leg, old["price"], route=old)
    return None


def _is_certificate(method: Record) -> bool:
    return method["source"] == "certificate"


def _check_payments(methods: Record, payments: list[Record], total: float) -> None:
    """A quirk: each payment is checked alone, so a card that is listed twice can be overdrawn."""
    for payment in payments:
        method_id = payment["payment_id"]
        method = find(methods, method_id, f"payment method {method_id}")
        prepaid = is_gift_card(method) or _is_certificate(method)
        if prepaid and method["amount"] < payment["amount"]:
            raise ToolError(f"not enough balance in payment method {method_id}")
    paid = 0
    for payment in payments:  # `sum` rounds floats differently from Python 3.12 on
        paid += payment["amount"]
    if paid != total:
        raise ToolError(f"payment amount does not add up, total price is {total}, but paid {paid}")


def _take_payments(methods: Record, payments: list[Record]) -> None:
    """A quirk: a certificate that is listed twice fails here, and what was taken stays taken."""
    for payment in payments:
        method_id = payment["payment_id"]
        method = find(methods, method_id, f"payment method {method_id}")
        if is_gift_card(method):
            method["amount"] -= payment["amount"]
        elif _is_certificate(method):
            del methods[method_id]


def _charge(db: Database, reservation: Record, payment_id: str, amount: float) -> None:
    """Pay for a change to a reservation. A negative amount is a refund."""
    method = payment_method(db, reservation, payment_id)
    if _is_certificate(method):
        raise ToolError("certificate cannot be used to update reservation")
    if is_gift_card(method):
        if method["amount"] < amount:
            raise ToolError("gift card balance is not enough")
        method["amount"] -= amount
    if amount != 0:
        reservation["payment_history"].append({"payment_id": payment_id, "amount": amount})
