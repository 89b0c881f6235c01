"""An airline that checks seats and sums and leaves its policy to the caller, as tau-bench's does.

Arguments, answers and error texts have the benchmark's shapes. Changes last as long as the process.
"""

import ast
import itertools
import json
import math
import operator
from collections.abc import Callable, Iterator
from datetime import date as Day
from datetime import timedelta
from pathlib import Path
from typing import Any

Record = dict[str, Any]

NOW = "2024-05-15T15:00:00"
BAG_FEE = 50
INSURANCE_FEE = 30
TOOLS = {
    "book_reservation": "acts",
    "calculate": "reads",
    "cancel_reservation": "acts",
    "get_reservation_details": "reads",
    "get_user_details": "reads",
    "list_all_airports": "reads",
    "search_direct_flight": "reads",
    "search_onestop_flight": "reads",
    "send_certificate": "acts",
    "think": "reads",
    "transfer_to_human_agents": "acts",
    "update_reservation_baggages": "acts",
    "update_reservation_flights": "acts",
    "update_reservation_passengers": "acts",
}
CITIES = {
    "ATL": "Atlanta", "BOS": "Boston", "CLT": "Charlotte", "DEN": "Denver", "DFW": "Dallas",
    "DTW": "Detroit", "EWR": "Newark", "IAH": "Houston", "JFK": "New York", "LAS": "Las Vegas",
    "LAX": "Los Angeles", "LGA": "LaGuardia", "MCO": "Orlando", "MIA": "Miami", "MSP": "Minneapolis",
    "ORD": "Chicago", "PHL": "Philadelphia", "PHX": "Phoenix", "SEA": "Seattle", "SFO": "San Francisco",
}  # fmt: skip
OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Rejection(Exception):
    """Nothing has changed."""


def found(table: dict[str, Record], key: str, what: str) -> Record:
    if key not in table:
        raise Rejection(f"{what} not found")
    return table[key]


def evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](evaluate(left), evaluate(right))
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](evaluate(operand))
    raise Rejection("invalid characters in expression")


class Airline:
    def __init__(self, folder: Path) -> None:
        def load(name: str) -> dict[str, Record]:
            return dict(json.loads((folder / f"{name}.json").read_bytes()))

        self.users, self.reservations, self.flights = load("users"), load("reservations"), load("flights")

    def get_user_details(self, user_id: str) -> Record:
        """Get a customer's profile."""
        return found(self.users, user_id, "user")

    def get_reservation_details(self, reservation_id: str) -> Record:
        """Get a reservation."""
        return found(self.reservations, reservation_id, "reservation")

    def list_all_airports(self) -> Record:
        """List the airports and their cities."""
        served = {flight[end] for flight in self.flights.values() for end in ("origin", "destination")}
        return {code: CITIES.get(code, code) for code in sorted(served)}

    def search_direct_flight(self, origin: str, destination: str, date: str) -> list[Record]:
        """Find direct flights on a day."""
        return [offer for offer in self._offers(origin, date) if offer["destination"] == destination]

    def search_onestop_flight(self, origin: str, destination: str, date: str) -> list[list[Record]]:
        """Find pairs of connecting flights on a day."""
        pairs = []
        for first in self._offers(origin, date):
            arrival = first["scheduled_arrival_time_est"]
            onward_date = str(Day.fromisoformat(date) + timedelta(days=arrival.endswith("+1")))
            for second in self.search_direct_flight(first["destination"], destination, onward_date):
                if arrival <= second["scheduled_departure_time_est"]:
                    pairs.append([first | {"date": date}, second | {"date": onward_date}])
        return pairs

    def book_reservation(
        self,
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
        """Book a trip."""
        user = self.get_user_details(user_id)
        legs = [self._priced(leg, cabin, len(passengers)) for leg in flights]
        fare = sum(leg["price"] for leg in legs) + (INSURANCE_FEE if insurance == "yes" else 0)
        price = fare * len(passengers) + BAG_FEE * nonfree_baggages
        wallet = user["payment_methods"]
        spent = []
        for payment in payment_methods:
            method = found(wallet, payment["payment_id"], f"payment method {payment['payment_id']}")
            if method["source"] != "credit_card" and method["amount"] < payment["amount"]:
                raise Rejection(f"not enough balance in payment method {method['id']}")
            spent.append((method, payment["amount"]))
        paid = sum(amount for _, amount in spent)
        if paid != price:
            raise Rejection(f"payment amount does not add up, total price is {price}, but paid {paid}")

        for method, amount in spent:
            if method["source"] == "certificate":
                wallet.pop(method["id"], None)
            elif method["source"] == "gift_card":
                method["amount"] -= amount
        names = itertools.chain(("HATHAT", "HATHAU", "HATHAV"), (f"HAT{n:03}" for n in itertools.count()))
        reservation_id = next(name for name in names if name not in self.reservations)
        user["reservations"].append(reservation_id)
        self.reservations[reservation_id] = {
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
        return self.reservations[reservation_id]

    def update_reservation_flights(
        self, reservation_id: str, cabin: str, flights: list[Record], payment_id: str
    ) -> Record:
        """Replace a reservation's flights and cabin. A leg that stays in its cabin keeps its price."""
        trip = self.get_reservation_details(reservation_id)
        seats = len(trip["passengers"])
        kept = {(leg["flight_number"], leg["date"]): leg for leg in trip["flights"] if cabin == trip["cabin"]}
        legs = [
            kept.get((leg["flight_number"], leg["date"])) or self._priced(leg, cabin, seats)
            for leg in flights
        ]
        difference = sum(leg["price"] for leg in legs) - sum(leg["price"] for leg in trip["flights"])
        self._settle(trip, payment_id, difference * seats)
        # The benchmark charges for the new cabin and goes on showing the old one.
        trip["flights"] = legs
        return trip

    def update_reservation_baggages(
        self, reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
    ) -> Record:
        """Set a reservation's number of bags."""
        trip = self.get_reservation_details(reservation_id)
        self._settle(trip, payment_id, BAG_FEE * max(0, nonfree_baggages - trip["nonfree_baggages"]))
        trip.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
        return trip

    def update_reservation_passengers(self, reservation_id: str, passengers: list[Record]) -> Record:
        """Replace a reservation's passengers."""
        trip = self.get_reservation_details(reservation_id)
        if len(passengers) != len(trip["passengers"]):
            raise Rejection("number of passengers does not match")
        trip["passengers"] = passengers
        return trip

    def cancel_reservation(self, reservation_id: str) -> Record:
        """Cancel a reservation and refund it."""
        trip = self.get_reservation_details(reservation_id)
        trip["payment_history"] += [paid | {"amount": -paid["amount"]} for paid in trip["payment_history"]]
        trip["status"] = "cancelled"
        return trip

    def send_certificate(self, user_id: str, amount: float) -> str:
        """Give a customer a travel certificate."""
        wallet = self.get_user_details(user_id)["payment_methods"]
        name = next(name for n in itertools.count(3221322) if (name := f"certificate_{n}") not in wallet)
        wallet[name] = {"source": "certificate", "amount": amount, "id": name}
        return f"Certificate {name} added to user {user_id} with amount {amount}."

    def transfer_to_human_agents(self, summary: str) -> str:
        """Hand the customer to a person."""
        return "Transfer successful"

    def calculate(self, expression: str) -> str:
        """Work out a sum."""
        return str(round(float(evaluate(ast.parse(expression.strip(), mode="eval").body)), 2))

    def think(self, thought: str) -> str:
        """Note a thought."""
        return ""

    def _offers(self, origin: str, date: str) -> Iterator[Record]:
        for flight in self.flights.values():
            day = flight["dates"].get(date, {})
            if flight["origin"] == origin and day.get("status") == "available":
                yield {name: value for name, value in flight.items() if name != "dates"} | day

    def _priced(self, leg: Record, cabin: str, seats: int) -> Record:
        number, date = leg["flight_number"], leg["date"]
        flight = found(self.flights, number, f"flight {number}")
        day = flight["dates"].get(date)
        if day is None:
            raise Rejection(f"flight {number} not found on date {date}")
        if day["status"] != "available":
            raise Rejection(f"flight {number} not available on date {date}")
        if day["available_seats"][cabin] < seats:
            raise Rejection(f"not enough seats on flight {number}")
        ends = {end: flight[end] for end in ("origin", "destination")}
        return leg | {"price": day["prices"][cabin]} | ends

    def _settle(self, trip: Record, payment_id: str, amount: float) -> None:
        method = found(self.users[trip["user_id"]]["payment_methods"], payment_id, "payment method")
        if method["source"] == "certificate":
            raise Rejection("certificate cannot be used to update reservation")
        if method["source"] == "gift_card":
            if method["amount"] < amount:
                raise Rejection("gift card balance is not enough")
            method["amount"] -= amount
        if amount:
            trip["payment_history"].append({"payment_id": payment_id, "amount": amount})
