"""machines/airline behind the gate: each rule on our own database, through the replay command."""

import json
import shutil
import subprocess
import sys

from support.workspace import MACHINES, PATIENCE, VSM

AIRLINE = MACHINES / "airline"
ADULT = {"first_name": "Regular", "last_name": "Example", "dob": "1990-01-01"}


def legs(*flights):
    return [{"flight_number": flight[:5], "date": f"2024-05-{flight[6:]}"} for flight in flights]


def paid(**amounts):
    return [{"payment_id": method, "amount": amount} for method, amount in amounts.items()]


def book(**changes):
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


def change(reservation, cabin, *flights, card="credit_card_1"):
    arguments = {"reservation_id": reservation, "cabin": cabin, "flights": legs(*flights), "payment_id": card}
    return "update_reservation_flights", arguments


def bags(reservation, total, nonfree):
    counts = {"total_baggages": total, "nonfree_baggages": nonfree}
    return "update_reservation_baggages", {"reservation_id": reservation, "payment_id": "gift_card_1"} | counts


def passengers(count):
    return "update_reservation_passengers", {"reservation_id": "RETURN", "passengers": [ADULT] * count}


def look_up(user):
    return "get_user_details", {"user_id": user}


def read(reservation):
    return "get_reservation_details", {"reservation_id": reservation}


def cancel(reservation):
    return "cancel_reservation", {"reservation_id": reservation}


def certificate(user, amount):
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
    (book(cabin="first"), "other"),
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
    (read("NOFLY2"), "passed"),
    (certificate("gold_2", 100), "rule 11"),
    (certificate("gold_2", 200), "passed"),
    (certificate("gold_2", 200), "rule 11"),
    (read("DELAY2"), "passed"),
    (certificate("gold_2", 50), "rule 11"),
    (change("DELAY2", "economy", "VS300 20", card="credit_card_2"), "passed"),
    (certificate("gold_2", 50), "passed"),
    # It is no longer a business fare.
    (cancel("DELAY2"), "rule 10"),
]


def replay(data, *flags):
    command = [sys.executable, AIRLINE / "replay.py", data, "--vsm", VSM, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def test_each_rule_stops_what_it_should_and_no_more(tmp_path):
    scripts = {"regular_1": REGULAR, "gold_2": GOLD}
    runs = [
        {"task_id": 0, "user_id": user, "calls": [{"name": name, "arguments": given} for (name, given), _ in script]}
        for user, script in scripts.items()
    ]
    (tmp_path / "runs.jsonl").write_text("\ufeff" + "".join(f"{json.dumps(run)}\r\n" for run in runs), "utf-8")
    finished = replay(AIRLINE / "data", "--runs", tmp_path / "runs.jsonl", "--json")
    assert finished.returncode == 0, finished.stderr
    replays = json.loads(finished.stdout)["runs"]
    assert [each["look_up"] for each in replays] == [None, "never"]
    for each, script in zip(replays, scripts.values(), strict=True):
        for outcome, (_, verdict) in zip(each["outcomes"], script, strict=True):
            assert outcome["verdict"] == verdict, outcome
        changes = [
            outcome
            for outcome in each["outcomes"]
            if outcome["verdict"] in ("passed", "backend")
            and outcome["call"]["name"].startswith(("book", "update", "cancel"))
        ]
        assert each["confirmations"] == len(changes)


def test_a_checkout_of_the_benchmark_is_read(tmp_path):
    shutil.copytree(AIRLINE / "data", tmp_path / "tau_bench/envs/airline/data")
    messages = [{"role": "user", "content": "Cancel it."}]
    for name, arguments in (cancel("RETURN"), look_up("regular_1")):
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": "1", "name": name, "content": "{}"})
    task = {"user_id": "regular_1", "actions": [{"name": "cancel_reservation", "kwargs": cancel("RECENT")[1]}]}
    (tmp_path / "historical_trajectories").mkdir()
    runs = [{"task_id": 3, "trial": 0, "info": {"task": task}, "traj": messages}]
    (tmp_path / "historical_trajectories/gpt-4o-airline.json").write_text(json.dumps(runs))
    report = replay(tmp_path).stdout
    assert "| Rule 10: grounds to cancel | 1 | 1 `cancel_reservation` | 0 |" in report
    assert "1 of 2 calls in 1 runs went through, and 1 of 1 expected actions" in report
    assert "in 0 runs that never do, and in 1 that do so late" in report


def test_data_that_is_not_there_is_named(tmp_path):
    finished = replay(tmp_path)
    assert finished.returncode == 1
    assert "users.json" in finished.stderr and "Traceback" not in finished.stderr
