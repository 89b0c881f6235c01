"""A full disk, a database that goes away, a host that hangs, and a server that dies as the host works."""

import resource
import time
from threading import Event

import pytest

from support.workspace import FIXTURES, PATIENCE, eventually


class FullDisk:
    """A limit on the server's file sizes, which fails its writes as a full disk does."""

    def __init__(self, server):
        self.server = server

    def begin(self, room=0):
        resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))

    def end(self):
        self.begin(resource.RLIM_INFINITY)


class LostDatabase:
    def __init__(self, postgres):
        self.begin, self.end = postgres.crash, postgres.start


@pytest.fixture
def server(serve, store):
    return serve()


@pytest.fixture
def outage(request, server, store):
    return LostDatabase(request.getfixturevalue("postgres")) if store == "postgres" else FullDisk(server)


def at(till, token):
    return {"instance": till["instance"], "revision": till["revision"], "token": token}


def settled(server, till):
    """The till's status, once the store answers and no effect is under way."""

    def status():
        result = server.call("vsm_status", instance=till["instance"])
        return result["outcome"] == "ok" and "busy" not in result and result

    return eventually(status)


def test_nothing_is_acknowledged_or_sent_while_the_store_is_out(workspace, host, server, outage):
    till = server.call("till_note", **at(server.call("till_start", till="a"), "before"))
    outage.begin()
    calls = [server.send("till_note", **at(till, "during")), server.send("till_start", till="b")]
    assert all(call.result(PATIENCE)["outcome"] not in ["ok", "lost"] for call in calls)
    assert server.call("till_pay", **at(till, "during"))["outcome"] not in ["ok", "lost"]
    outage.end()
    assert settled(server, till)["data"]["steps"] == 1
    assert server.call("till_pay", **at(till, "after"))["data"]["steps"] == 2
    assert host.counts() == {"after": 1}
    assert workspace.journal(till["instance"])[-1]["args"] == {"token": "after"}


def test_an_outcome_that_arrives_during_an_outage_is_stored_after_it(workspace, host, server, outage):
    till, has_begun = server.call("till_start", till="a"), Event()
    host.meanwhile = lambda: (outage.begin(), has_begun.set())
    payment = server.send("till_pay", **at(till, "once"))
    assert has_begun.wait(PATIENCE)
    time.sleep(0.3)
    assert not payment.done() or payment.result()["outcome"] != "ok"
    outage.end()
    eventually(lambda: settled(server, till)["data"]["steps"] == 1)
    assert server.call("till_pay", **at(till, "once"))["code"] == "conflict"
    assert host.counts() == {"once": 1}
    workspace.journal(till["instance"])


def test_a_disk_that_fills_in_the_middle_of_a_write_keeps_what_was_acknowledged(workspace, serve):
    server = serve()
    till = server.call("till_start", till="a")
    FullDisk(server).begin(room=(workspace.folder / "store.db-wal").stat().st_size + 100_001)
    while (result := server.call("till_note", **at(till, "note")))["outcome"] == "ok":
        till = result
    assert result["outcome"] != "lost" and till["data"]["steps"] > 0
    server.kill()
    assert settled(serve(), till)["data"] == till["data"]
    workspace.journal(till["instance"])


def test_a_host_that_hangs_freezes_one_instance_until_it_is_resolved(workspace, host, serve, store):
    bindings = (FIXTURES / "vsm.toml").read_text().replace("[host.charge]", "[host.charge]\ntimeout = 2")
    server, release = serve("--config", str(workspace.write("vsm.toml", bindings))), Event()
    host.meanwhile = lambda: release.wait(PATIENCE)
    till, other = (server.call("till_start", till=name) for name in "ab")
    payment = server.send("till_pay", **at(till, "hung"))
    eventually(host.counts)
    assert server.call("till_note", **at(other, "meanwhile"))["outcome"] == "ok"
    assert payment.result(PATIENCE)["code"] == "in_doubt"
    release.set()
    assert server.call("till_pay", **at(till, "hung"))["code"] == "in_doubt"
    assert workspace.operate("resolve", till["instance"], "--ok", "null").returncode == 0
    assert server.call("till_note", **at(settled(server, till), "after"))["data"]["steps"] == 2
    assert host.counts() == {"hung": 1}


def test_after_a_crash_at_the_host_only_an_idempotent_effect_is_sent_again(host, serve, store):
    server, release = serve(), Event()
    host.meanwhile = lambda: release.wait(PATIENCE)
    paying, telling = (server.call("till_start", till=name) for name in "ab")
    server.send("till_pay", **at(paying, "charge"))
    server.send("till_tell", **at(telling, "notice"))
    eventually(lambda: len(host.counts()) == 2)
    server.kill()
    release.set()
    server = serve()
    eventually(lambda: host.counts()["notice"] == 2)
    assert settled(server, telling)["data"]["steps"] == 1
    assert "in_doubt" in settled(server, paying)
    assert len(host.arrivals["charge"]) == len(set(host.arrivals["notice"])) == 1
