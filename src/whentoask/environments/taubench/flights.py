"""The airline's timetable: searching it, and pricing a leg. Nothing here changes the database."""

from itertools import product

from whentoask.environments.taubench.database import Database, Record
from whentoask.environments.taubench.tools import ToolError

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
    found = []
    for first, second in product(leaving, arriving):
        if first["destination"] != second["origin"]:
            continue
        onward_date = f"2024-05-{int(date[-2:]) + 1}" if "+1" in first[ARRIVAL] else date
        if first[ARRIVAL] > second[DEPARTURE]:
            continue
        if _is_available(first, date) and _is_available(second, onward_date):
            # A quirk: after an overnight leg, the seats and prices are those of the day before.
            onward = _view(second, date) | {"date": onward_date}
            found.append((_view(first, date) | {"date": date}, onward))
    return found


def priced(db: Database, leg: Record, cabin: str, seats: int) -> Record:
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
    return with_fare(leg, offer["prices"][cabin], route=flight)


def with_fare(leg: Record, price: int, route: Record) -> Record:
    return leg | {"price": price, "origin": route["origin"], "destination": route["destination"]}


def _is_available(flight: Record, date: str) -> bool:
    return date in flight["dates"] and flight["dates"][date]["status"] == "available"


def _view(flight: Record, date: str) -> Record:
    return {key: value for key, value in flight.items() if key != "dates"} | flight["dates"][date]
