"""Many clients and several servers on one store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.workspace import eventually

CLIENTS = 64
SEATS = 100


@pytest.fixture
def race(serve, store):
    """Runs a function as each client at once, spread over four servers."""
    replicas = [serve() for _ in range(4)]
    for replica in replicas:
        assert replica.call("vsm_status", instance="none")["code"] == "unknown_instance"
    with ThreadPoolExecutor(CLIENTS) as pool:
        yield lambda client: list(pool.map(client, replicas * (CLIENTS // len(replicas))))


def test_racing_clients_share_one_instance_and_never_break_its_invariant(workspace, race):
    [instance] = set(race(lambda server: server.call("till_start", till="a")["instance"]))

    def book_until_sold_out(server):
        seats = []
        while (result := server.call("till_book", instance=instance)).get("code") != "guard":
            if result.get("code") != "busy":
                assert result["outcome"] == "ok", result
                seats.append(result["data"]["seats"])
        return seats

    assert sorted(seat for seats in race(book_until_sold_out) for seat in seats) == list(range(1, SEATS + 1))
    assert sum(entry.get("outcome") == "ok" for entry in workspace.journal(instance)) == 1 + SEATS


def test_of_racing_copies_of_a_call_one_runs_its_effect(host, race):
    [till, *_] = race(lambda server: server.call("till_start", till="a"))
    arguments = {"instance": till["instance"], "revision": till["revision"], "token": "once"}
    codes = race(lambda server: server.call("till_pay", **arguments).get("code", "ok"))
    assert codes.count("ok") == 1 and set(codes) <= {"ok", "busy", "conflict"}
    assert host.counts() == {"once": 1}


def test_each_timer_fires_once_across_restarts_and_replicas(workspace, host, serve, store):
    def arm(server, name):
        instance = server.call("till_start", till=name)["instance"]
        assert server.call("till_arm", instance=instance)["state"] == "Armed"
        return instance

    def has_rung(server, instance):
        return server.call("vsm_status", instance=instance)["data"]["steps"] == 1

    # Time stands still for the first server, so its timers fall due while no server is running.
    stopped = serve("--clock", "2020-01-01T00:00:00Z")
    instances = [arm(stopped, f"early{number}") for number in range(10)]
    stopped.kill()
    assert host.counts() == {}
    replicas = [serve() for _ in range(3)]
    instances += [arm(replicas[number % 3], f"late{number}") for number in range(10)]
    # No call is made on them meanwhile, so the servers must notice by themselves.
    eventually(lambda: len(host.counts()) == len(instances))
    eventually(lambda: all(has_rung(replicas[0], instance) for instance in instances))
    for replica in replicas:
        replica.kill()
    last = serve()
    assert all(has_rung(last, instance) for instance in instances)
    assert set(host.counts().values()) == {1}
    assert [entry["call"] for entry in workspace.journal(instances[0]) if entry.get("outcome") == "ok"] == [
        "start",
        "arm",
        "ring",
    ]
