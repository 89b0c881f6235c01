"""SIGKILL at random points under load. `VSM_KILL_POINTS` says how many for each store."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from support.workspace import PATIENCE

KILL_POINTS = int(os.environ.get("VSM_KILL_POINTS", "25"))
CASHIERS = 4


class Cashier:
    """Drives one till, resends whatever got no answer as clients do, and knows what the till must hold."""

    def __init__(self, name, replicas, workspace, host):
        self.replicas, self.workspace, self.host = replicas, workspace, host
        self.name, self.random = name, random.Random(name)
        self.till = replicas[0].call("till_start", till=name)
        self.acknowledged = []
        self.events = Counter()

    def work(self, stop):
        while not stop.is_set():
            call = self.random.choice(["note", "pay", "tell"])
            self.events["calls"] += 1
            token = f"{call}-{self.name}-{self.events['calls']}"
            result = self.see_through(call, token)
            if result["outcome"] == "ok":
                self.acknowledged.append(token)
                assert result["revision"] == self.till["revision"] + 1, result
                self.till = result
            assert result["data"]["steps"] == len(self.acknowledged), result

    def see_through(self, call, token):
        arguments = {"instance": self.till["instance"], "revision": self.till["revision"], "token": token}
        if self.random.random() < 0.5:
            arguments["request_id"] = token
        was_lost, deadline = False, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            result = self.random.choice(self.replicas).call(f"till_{call}", **arguments)
            match result.get("code", result["outcome"]):
                case "ok":
                    return result
                case "conflict" if was_lost and "request_id" not in arguments:
                    self.events["committed but unanswered"] += 1
                    return result | {"outcome": "ok"}
                case "in_doubt" if was_lost and call == "pay":
                    return self.resolve(token)
                case "lost":
                    was_lost = True
                case "busy" if was_lost:
                    pass
                case _:
                    raise AssertionError(f"{token}: {result}")
            time.sleep(0.002)
        raise AssertionError(f"{token} never went through: {result}")

    def resolve(self, token):
        happened = self.host.has_performed(token)
        self.events["in doubt and performed" if happened else "in doubt and not performed"] += 1
        outcome = ["--ok", "null"] if happened else ["--err", "it never arrived"]
        resolved = self.workspace.operate("resolve", self.till["instance"], *outcome)
        assert resolved.stdout, resolved.stderr
        result = json.loads(resolved.stdout)
        assert (result["outcome"] == "ok") == happened, result
        return result


def test_no_step_is_lost_and_no_effect_is_repeated(workspace, host, serve, store):
    replicas = [serve() for _ in range(2 if store == "postgres" else 1)]
    cashiers = [Cashier(f"till{number}", replicas, workspace, host) for number in range(CASHIERS)]
    chance, stop = random.Random(store), Event()
    with ThreadPoolExecutor(CASHIERS) as pool:
        shifts = [pool.submit(cashier.work, stop) for cashier in cashiers]
        try:
            for _ in range(KILL_POINTS):
                if any(shift.done() for shift in shifts):
                    break
                victim = chance.randrange(len(replicas))
                # Most kills fall among steps and recoveries, and the rest on a server that is starting.
                if chance.random() < 0.9:
                    assert replicas[victim].has_answered.wait(PATIENCE)
                time.sleep(chance.uniform(0, 0.03))
                replicas[victim].kill()
                replicas[victim] = serve()
        finally:
            stop.set()
    for shift in shifts:
        shift.result()

    for cashier in cashiers:
        journal = workspace.journal(cashier.till["instance"])
        steps = [entry["args"]["token"] for entry in journal[1:] if entry.get("outcome") == "ok"]
        assert steps == cashier.acknowledged
    acknowledged = [token for cashier in cashiers for token in cashier.acknowledged]
    counts = host.counts()
    assert counts.keys() == {token for token in acknowledged if not token.startswith("note")}
    assert {count for token, count in counts.items() if token.startswith("pay")} == {1}
    assert {len(set(keys)) for keys in host.arrivals.values()} == {1}
    assert len({keys[0] for keys in host.arrivals.values()}) == len(counts)

    events = sum((cashier.events for cashier in cashiers), Counter())
    events["idempotent and sent again"] = sum(count > 1 for count in counts.values())
    print(f"{store}: {KILL_POINTS} kills, {len(acknowledged)} steps acknowledged, {dict(events)}")
