"""The airline domain: search flights, and book, change or cancel. No tool enforces the policy."""

from itertools import product

from whentoask.benchmarks.taubench.simulator import tools
from whentoask.benchmarks.taubench.simulator.tools import (
    CrashError,
    Database,
    Record,
    ToolError,
    by_name,
    edit,
    find,
    is_gift_card,
    payment_method,
)

AIRPORTS = {
    "SFO": "San Francisco",
    "JFK": "New York",
    "LAX": "Los Angeles",
    "ORD": "Chicago",
    "DFW": "Dallas",
    "DEN": "Denver",
    "SEA": "Seattle",
    "ATL": "Atlanta",
    "MIA": "Miami",
    "BOS": "Boston",
    "PHX": "Phoenix",
    "IAH": "Houston",
    "LAS": "Las Vegas",
    "MCO": "Orlando",
    "EWR": "Newark",
    "CLT": "Charlotte",
    "MSP": "Minneapolis",
    "DTW": "Detroit",
    "PHL": "Philadelphia",
    "LGA": "LaGuardia",
}
DEPARTURE = "scheduled_departure_time_est"
ARRIVAL = "scheduled_arrival_time_est"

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


def list_all_airports(db: Database) -> dict[str, str]:
    return AIRPORTS


def search_direct_flight(db: Database, origin: str, destination: str, date: str) -> list[Record]:
    return [
        _view(flight, date)
        for flight in db["flights"].values()
        if (flight["origin"], flight["destination"]) == (origin, destination)
        and _is_available(flight, date)
    ]


def search_onestop_flight(
    db: Database, origin: str, destination: str, date: str
) -> list[tuple[Record, Record]]:
    leaving = [flight for flight in db["flights"].values() if flight["origin"] == origin]
    arriving = [flight for flight in db["flights"].values() if flight["destination"] == destination]
    connections = []
    for first, second in product(leaving, arriving):
        if first["destination"] != second["origin"]:
            continue
        onward_date = f"2024-05-{int(date[-2:]) + 1}" if "+1" in first[ARRIVAL] else date
        if first[ARRIVAL] > second[DEPARTURE]:
            continue
        if _is_available(first, date) and _is_available(second, onward_date):
            # A quirk: after an overnight leg, the seats and prices are those of the day before.
            onward = _view(second, date) | {"date": onward_date}
            connections.append((_view(first, date) | {"date": date}, onward))
    return connections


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
    legs = [_priced(db, leg, cabin, len(passengers)) for leg in flights]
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
    legs = [_as_booked(leg, booked) or _priced(db, leg, cabin, seats) for leg in flights]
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


TOOLS = tools.TOOLS | by_name(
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


def _priced(db: Database, leg: Record, cabin: str, seats: int) -> Record:
    """The leg as the agent gave it, extra keys and all, with its price and its airports."""
    number = leg["flight_number"]
    if number not in db["flights"]:
        raise ToolError(f"flight {number} not found")
    flight, date = db["flights"][number], leg["date"]
    if date not in flight["dates"]:
        raise ToolError(f"flight {number} not found on date {date}")
    if not _is_available(flight, date):
        raise ToolError(f"flight {number} not available on date {date}")
    offer = flight["dates"][date]
    if offer["available_seats"][cabin] < seats:
        raise ToolError(f"not enough seats on flight {number}")
    return _with_fare(leg, offer["prices"][cabin], route=flight)


def _with_fare(leg: Record, price: int, route: Record) -> Record:
    return leg | {"price": price, "origin": route["origin"], "destination": route["destination"]}


def _is_available(flight: Record, date: str) -> bool:
    return date in flight["dates"] and flight["dates"][date]["status"] == "available"


def _view(flight: Record, date: str) -> Record:
    return {key: value for key, value in flight.items() if key != "dates"} | flight["dates"][date]


def _fare(legs: list[Record]) -> int:
    return sum(leg["price"] for leg in legs)


def _as_booked(leg: Record, booked: list[Record]) -> Record | None:
    """A leg that is already booked keeps its price, even if the flight has left."""
    for old in booked:
        if old["flight_number"] == leg["flight_number"] and old["date"] == leg["date"]:
            return _with_fare(leg, old["price"], route=old)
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
