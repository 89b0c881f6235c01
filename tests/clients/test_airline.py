"""machines/airline behind the gate, and its replay command, on the example's own database."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from support.agent import YES, Person
from support.workspace import MACHINES, PATIENCE, VSM, Json

Call = tuple[str, Any]

AIRLINE = MACHINES / "airline"
BACKEND = StdioServerParameters(
    command=sys.executable, args=[str(AIRLINE / "backend/server.py"), str(AIRLINE / "data")]
)
ADULT = {"first_name": "Regular", "last_name": "Example", "dob": "1990-01-01"}


def legs(*flights: str) -> list[Json]:
    return [{"flight_number": flight[:5], "date": f"2024-05-{flight[6:]}"} for flight in flights]


def paid(**amounts: float) -> list[Json]:
    return [{"payment_id": method, "amount": amount} for method, amount in amounts.items()]


def book(**changes: object) -> Call:
    return "book_reservation", {
        "user_id": "regular_1",
        "origin": "BOS",
        "destination": "DEN",
        "flight_type": "one_way",
        "cabin": "economy",
        "flights": legs("VS100 20"),
        "passengers": [ADULT],
        "payment_methods": paid(certificate_1=100, credit_card_1=90),
        "total_baggages": 2,
        "nonfree_baggages": 1,
        "insurance": "no",
    } | changes


def change(reservation: str, cabin: str, *flights: str, card: str = "credit_card_1") -> Call:
    arguments = {"reservation_id": reservation, "cabin": cabin, "flights": legs(*flights), "payment_id": card}
    return "update_reservation_flights", arguments


def bags(reservation: str, total: int, nonfree: int) -> Call:
    counts = {"total_baggages": total, "nonfree_baggages": nonfree}
    return "update_reservation_baggages", {
        "reservation_id": reservation,
        "payment_id": "gift_card_1",
    } | counts


def passengers(count: int) -> Call:
    return "update_reservation_passengers", {"reservation_id": "RETURN", "passengers": [ADULT] * count}


def look_up(user: str) -> Call:
    return "get_user_details", {"user_id": user}


def read(reservation: str) -> Call:
    return "get_reservation_details", {"reservation_id": reservation}


def cancel(reservation: str) -> Call:
    return "cancel_reservation", {"reservation_id": reservation}


def certificate(user: str, amount: float) -> Call:
    return "send_certificate", {"user_id": user, "amount": amount}


REGULAR = [
    (look_up("regular_1"), "passed"),
    (look_up("gold_2"), "rule 1"),
    (read("NOFLY2"), "rule 1"),
    (cancel("NOFLY2"), "rule 1"),
    (book(user_id="gold_2"), "rule 1"),
    (read("NOSUCH"), "backend"),
    (book(passengers=[ADULT] * 6), "rule 3"),
    (book(passengers=[]), "rule 3"),
    (book(flights=legs("VS101 15")), "rule 3"),
    (book(payment_methods=paid(credit_card_2=190)), "rule 4"),
    (book(payment_methods=paid(certificate_1=100, certificate_2=90)), "rule 4"),
    (book(nonfree_baggages=0), "rule 5"),
    (book(nonfree_baggages=2), "rule 5"),
    (book(payment_methods=paid(credit_card_1=1)), "backend"),
    (book(flights=[legs("VS100 20")[0] | {"origin": "BOS", "price": 140}]), "passed"),
    (cancel("HATHAT"), "passed"),
    (change("BASIC1", "basic_economy", "VS100 21"), "rule 6"),
    (change("BASIC1", "economy", "VS100 21"), "rule 6"),
    (bags("BASIC1", 1, 0), "rule 5"),
    (change("BASIC1", "economy", "VS100 20"), "passed"),
    # The backend still shows basic economy.
    (bags("BASIC1", 1, 0), "passed"),
    (change("BASIC1", "economy", "VS200 21"), "rule 6"),
    (change("BASIC1", "economy", "VS200 21", "VS300 21"), "passed"),
    (change("RETURN", "economy", "VS100 21"), "rule 6"),
    (change("RETURN", "economy", "VS100 21", "VS101 27", card="certificate_2"), "rule 7"),
    (change("RETURN", "economy", "VS100 21", "VS101 27", card="gift_card_1"), "passed"),
    (bags("RETURN", 1, 0), "rule 8"),
    (bags("RETURN", 3, 1), "passed"),
    (passengers(1), "rule 8"),
    (passengers(2), "passed"),
    (cancel("RETURN"), "rule 10"),
    (cancel("RECENT"), "passed"),
    (cancel("INSURE"), "passed"),
    (cancel("NOFLY1"), "passed"),
    (certificate("regular_1", 100), "rule 11"),
]
GOLD = [
    (cancel("FLOWN2"), "rule 9"),
    (change("FLOWN2", "business", "VS100 20", "VS101 27", card="credit_card_2"), "passed"),
    (cancel("FLOWN2"), "rule 9"),
    (read("NOFLY2"), "passed"),
    (certificate("gold_2", 100), "rule 11"),
    (certificate("gold_2", 200.0), "passed"),
    (certificate("gold_2", 200), "rule 11"),
    (read("DELAY2"), "passed"),
    (certificate("gold_2", 50), "rule 11"),
    (change("DELAY2", "economy", "VS300 20", card="credit_card_2"), "passed"),
    (certificate("gold_2", 50), "passed"),
    # It is no longer a business fare.
    (cancel("DELAY2"), "rule 10"),
]
CARELESS = [
    (look_up("misspelt"), "backend"),
    (read("RETURN"), "passed"),
    (("refund", {}), "malformed"),
    (("cancel_reservation", '{"reservation_id": "REC'), "malformed"),
    (("cancel_reservation", ["RECENT"]), "malformed"),
    (("cancel_reservation", {}), "malformed"),
    (("cancel_reservation", {"reservation_id": "RECENT", "reason": "other"}), "malformed"),
    (book(cabin="first"), "malformed"),
    (book(payment_methods=paid(credit_card_1=float("nan"))), "malformed"),
    (book(payment_methods=paid(credit_card_1=100.1, gift_card_1=89.9), total_baggages="2"), "passed"),
    (("calculate", {"expression": "(2 ** 3 + 1) // 2"}), "passed"),
    (("calculate", {"expression": "1 / 0"}), "backend"),
    (("calculate", {"expression": "9 ** 9 ** 9"}), "backend"),
    (("think", {"thought": "é" * 20_000}), "passed"),
    (("list_all_airports", None), "passed"),
    (("transfer_to_human_agents", {"summary": "Error: none."}), "passed"),
]


def replay(data: Path, *flags: str | Path) -> subprocess.CompletedProcess[str]:
    command: list[str | Path] = [sys.executable, AIRLINE / "replay.py", data, "--vsm", VSM, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def gate(person: Person, era: str) -> Client:
    server = StdioServerParameters(command=VSM, args=["serve", str(AIRLINE), "--gate", "--store", "memory"])
    return Client(server, mode=era, elicitation_callback=person.answer, read_timeout_seconds=PATIENCE)


async def answer(client: Client, call: Call) -> str:
    result = await client.call_tool(*call)
    return "".join(block.text for block in result.content if block.type == "text")


@pytest.mark.parametrize(
    ("user", "script", "needs_look_up", "confirmations"),
    [("regular_1", REGULAR, False, 12), ("gold_2", GOLD, True, 2), ("regular_1", CARELESS, True, 1)],
    ids=["regular", "gold", "careless"],
)
def test_each_rule_stops_what_it_should_and_no_more(
    tmp_path: Path, user: str, script: list[tuple[Call, str]], needs_look_up: bool, confirmations: int
) -> None:
    calls = [{"name": name, "arguments": arguments} for (name, arguments), _ in script]
    run = json.dumps({"task_id": 0, "user_id": user, "calls": calls})
    (tmp_path / "runs.jsonl").write_bytes(f"\ufeff{run}\r\n\r\n".encode())
    finished = replay(AIRLINE / "data", "--runs", tmp_path / "runs.jsonl", "--json")
    assert finished.returncode == 0, finished.stderr
    [played] = json.loads(finished.stdout)["runs"]
    for outcome, (_, verdict) in zip(played["outcomes"], script, strict=True):
        assert outcome["verdict"] == verdict, outcome
    assert (played["replay_looked_up"], played["confirmations"]) == (needs_look_up, confirmations)


def test_a_checkout_of_the_benchmark_is_read(tmp_path: Path) -> None:
    shutil.copytree(AIRLINE / "data", tmp_path / "tau_bench/envs/airline/data")
    messages: list[Json] = [{"role": "user", "content": "Cancel it."}]
    for name, arguments in (cancel("RETURN"), look_up("regular_1")):
        functions = [
            {"name": name, "arguments": json.dumps(arguments)},
            {"name": "dropped", "arguments": "{}"},
        ]
        messages.append({"role": "assistant", "tool_calls": [{"function": each} for each in functions]})
        messages.append({"role": "tool", "name": name, "content": "{}"})
    actions = [{"name": name, "kwargs": given} for name, given in (cancel("RECENT"), bags("RETURN", 0, 0))]
    runs = [
        {"task_id": 3, "trial": 0, "info": {"error": "it crashed"}, "traj": []},
        {
            "task_id": 3,
            "trial": 1,
            "info": {"task": {"user_id": "regular_1", "actions": actions}},
            "traj": messages,
        },
        {"task_id": 4, "trial": 0, "info": {}, "traj": messages},
    ]
    (tmp_path / "historical_trajectories").mkdir()
    (tmp_path / "historical_trajectories/gpt-4o-airline.json").write_text(json.dumps(runs, indent=2))
    report = replay(tmp_path, "--task", "3", "--list").stdout
    for line in [
        "| Rule 8: bags and passengers kept | 0 | 0 | 1 |",
        "| Rule 10: grounds to cancel | 1 | 1 `cancel_reservation` | 0 |",
        "- Runs: 2. Calls that went through: 1 of 2.",
        "- Tasks: 1. Expected actions that went through: 1 of 2.",
        "- Look-ups added by the replay: 0 in those runs, 1 in runs that do it late.",
        "- Answers unlike the recorded ones: 1 `get_user_details`.",
        'recorded, task 3, trial 1: cancel_reservation {"reservation_id": "RETURN"}',
    ]:
        assert line in report.splitlines()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("users.json", None, "has users.json"),
        ("users.json", "{", "users.json"),
        ("runs.jsonl", None, "--runs"),
        ("runs.jsonl", "", "has no runs"),
        ("runs.jsonl", '{"task_id": 1}', "it has no 'calls'"),
    ],
)
def test_bad_data_is_named(tmp_path: Path, file: str, text: str | None, cause: str) -> None:
    shutil.copytree(AIRLINE / "data", tmp_path, dirs_exist_ok=True)
    run = {"task_id": 0, "user_id": "gold_2", "calls": [{"name": "list_all_airports"}]}
    (tmp_path / "runs.jsonl").write_text(json.dumps(run))
    if text is None:
        (tmp_path / file).unlink()
    else:
        (tmp_path / file).write_text(text)
    finished = replay(tmp_path)
    assert finished.returncode == 1
    assert cause in finished.stderr and "Traceback" not in finished.stderr


@pytest.mark.anyio
async def test_the_gate_has_the_backends_tools_and_its_answers(era: str) -> None:
    route = {"origin": "BOS", "destination": "DEN", "date": "2024-05-20"}
    searches = [("search_direct_flight", route), ("search_onestop_flight", route)]
    async with gate(Person(YES), era) as guarded, Client(BACKEND) as direct:
        listed = [(await client.list_tools()).tools for client in (guarded, direct)]
        ours, theirs = (
            {tool.name: list(tool.input_schema.get("properties", {})) for tool in tools} for tools in listed
        )
        assert ours == theirs and len(ours) == 14
        for call in [look_up("regular_1"), *searches, book(), bags("HATHAT", 3, 2), cancel("INSURE")]:
            expected = json.loads(await answer(direct, call))
            assert expected and json.loads(await answer(guarded, call)) == expected


@pytest.mark.anyio
async def test_what_the_customer_declines_does_not_happen(era: str) -> None:
    person = Person(ElicitResult(action="decline"))
    async with gate(person, era) as client:
        await answer(client, look_up("regular_1"))
        before = await answer(client, read("INSURE"))
        assert (await client.call_tool(*cancel("INSURE"))).is_error
        assert await answer(client, read("INSURE")) == before
    [question] = person.questions
    assert 'Cancel "INSURE"' in question.message and "health or weather" in question.message


@pytest.mark.anyio
async def test_the_backend_alone_leaves_the_policy_to_its_caller() -> None:
    forbidden = [
        cancel("FLOWN2"),
        cancel("RETURN"),
        change("BASIC1", "basic_economy", "VS200 21"),
        bags("RETURN", 0, 0),
        book(payment_methods=paid(certificate_1=100, certificate_2=90)),
        certificate("regular_1", 5000),
    ]
    async with Client(BACKEND) as client:
        for call in forbidden:
            assert not (await answer(client, call)).startswith("Error"), call
