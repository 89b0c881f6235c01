"""Stores that the released vsm wrote open whole. `support/released.py` says how each instance came about."""

import json
import random
import re
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urljoin

import httpx2
import pytest

from support import released
from support.postgres import pg_dump, psql
from support.released import CREDENTIAL, expect, token_of
from support.web import StatelessClient, listening
from support.workspace import VSM, eventually

OVER_THE_LIMIT = "That is over the limit."


class OldStore:
    def __init__(self, workspace, kind):
        self.workspace, self.kind = workspace, kind
        self.said = released.load(workspace, kind)
        self.ids = self.said["names"]

    def row(self, name):
        (row,) = [row for row in self.workspace.listing("instances") if row["instance"] == self.ids[name]]
        return row

    def call(self, server, name, call, revision=None, **arguments):
        revision = revision or self.row(name)["revision"]
        return server.call(f"wallet_{call}", instance=self.ids[name], revision=revision, **arguments)

    def old_question(self, name):
        (question,) = questions(self.said["pending"], self.ids[name])
        return question["id"]

    def open_questions(self, name):
        return questions(self.workspace.listing("pending"), self.ids[name])

    def operate(self, *arguments):
        done = self.workspace.operate(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def assert_is_listed_as_before(self):
        for listing, key in [("instances", "instance"), ("pending", "id")]:
            rows = {(row[key], row.get("call")): row for row in self.workspace.listing(listing)}
            for old in self.said[listing]:
                new = rows.get((old[key], old.get("call")), {})
                # Loading has made the questions younger, and an upgrade may add to a journal.
                expected = {name: value for name, value in old.items() if name != "since"}
                assert shared_with(expected, new) == expected
            assert listing == "pending" or len(rows) == len(self.said[listing])


def questions(pending, instance):
    return [row for row in pending if row["instance"] == instance and row["kind"] != "step"]


def shared_with(old, new):
    """`new`, without the members that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: shared_with(old[name], new[name]) for name in old if name in new}
    return new


@pytest.fixture(params=released.STORES)
def old(request, workspace, host):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    yield (store := OldStore(workspace, request.param))
    store.operate("replay", "--all")


@pytest.fixture
def wallets(old, serve):
    return serve_wallets(serve)


def serve_wallets(serve, folder="wallet"):
    """Returns once the server has moved the instances of the older version."""
    server = serve(machine=Path(folder))
    expect("ok", server.call("wallet_start", wallet="new"))
    return server


def effects(host):
    """Without those that a server runs as it starts."""
    return {
        token: count
        for token, count in host.counts().items()
        if token not in ["armed", "killed and idempotent"]
    }


def test_all_is_listed_though_several_commands_upgrade_at_once(old, workspace, host):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(old.operate, ["instances", "pending", "instances"]))
    old.assert_is_listed_as_before()
    assert host.counts() == {}


def test_an_upgrade_that_is_killed_is_finished_by_the_next_command(old, workspace):
    chance, command = random.Random(old.kind), [VSM, "instances", *workspace.store_flags()]
    # Each try lives a little longer, until one gets to its end.
    lifetime, status = 0.0, None
    while status is None:
        lifetime += chance.uniform(0, 0.005) + lifetime / 10
        with subprocess.Popen(command, env=workspace.environment, stdout=subprocess.DEVNULL) as process:
            time.sleep(lifetime)
            status = process.poll()
            process.kill()
    assert status == 0
    old.assert_is_listed_as_before()
    assert not has_credential(workspace, old.kind)


def has_credential(workspace, kind):
    if kind == "postgres":
        return CREDENTIAL in pg_dump(workspace.store) + psql(workspace.store, "TABLE pg_stats")
    path = released.sqlite_file(workspace)
    files = [file for file in path.parent.glob(f"{path.name}*") if file.is_file()]
    return any(CREDENTIAL.encode() in file.read_bytes() for file in files)


def test_credentials_are_erased(old, workspace, serve):
    if old.kind == "postgres":
        # PostgreSQL does this by itself in time, and keeps samples of each column.
        psql(workspace.store, "ANALYZE")
    else:
        # Despite `secure_delete`, SQLite now and then leaves a copy of a row that it has moved.
        with closing(sqlite3.connect(released.sqlite_file(workspace))) as database:
            database.executescript(
                """PRAGMA secure_delete = OFF;
                CREATE TABLE copies AS SELECT records.body FROM records, instances;
                DROP TABLE copies;"""
            )
    assert has_credential(workspace, old.kind)
    old.operate("instances")
    assert not has_credential(workspace, old.kind)
    expect("ok", old.call(serve_wallets(serve), "keyed", "pay", token="more", sum=1))
    assert not has_credential(workspace, old.kind)


def test_keys_limits_and_receipts_carry_on(old, wallets, host):
    first = old.said["results"]
    assert wallets.call("wallet_start", wallet="keyed", request_id="start") == first["start"]
    assert old.call(wallets, "keyed", "pay", 1, token="keyed", sum=90, request_id="pay") == first["pay"]
    for name in ["keyed", "finished", "old and over"]:
        assert wallets.call("wallet_start", wallet=name)["instance"] == old.ids[name]
    assert old.row("finished")["final"]
    assert old.call(wallets, "keyed", "pay", token="over", sum=11)["message"] == OVER_THE_LIMIT
    assert old.call(wallets, "keyed", "pay", token="within", sum=10)["data"]["spent"] == 100
    assert effects(host) == {"within": 1}


def test_a_due_timer_fires_and_an_idempotent_effect_is_sent_again(old, wallets, host):
    (intent,) = [row for row in old.said["instances"] if row["instance"] == old.ids["killed and idempotent"]]
    eventually(
        lambda: (old.row("armed")["state"], old.row("killed and idempotent")["revision"]) == ("Open", 2)
    )
    assert host.counts() == {"armed": 1, "killed and idempotent": 1}
    assert host.arrivals["killed and idempotent"] == [intent["effect"]["key"]]
    assert old.row("parked")["state"] == "Parked"


def test_doubts_hold_until_they_are_resolved(old, wallets, host):
    for name, outcome, spent in [
        ("doubt", ["--ok", "null"], 90),
        ("killed", ["--err", "It never arrived."], 0),
        ("old and in doubt", ["--ok", "null"], 90),
    ]:
        assert old.call(wallets, name, "pay", token="early", sum=1)["code"] in ["in_doubt", "needs_migration"]
        old.workspace.operate("resolve", old.ids[name], *outcome)
        assert (old.row(name)["data"]["spent"], old.row(name)["effect"]) == (spent, None)
        # The next call moves an instance of an older version, which gives it a new revision.
        old.call(wallets, name, "pay", token="over", sum=101 - spent)
        assert old.call(wallets, name, "pay", token="over", sum=101 - spent)["message"] == OVER_THE_LIMIT
        expect("ok", old.call(wallets, name, "pay", token=f"after {name}", sum=100 - spent))
    assert effects(host) == {"after doubt": 1, "after killed": 1, "after old and in doubt": 1}


def test_instances_of_an_older_version_come_under_the_new_limit(old, wallets, host):
    assert old.call(wallets, "old and within", "pay", token="over", sum=11)["message"] == OVER_THE_LIMIT
    expect("ok", old.call(wallets, "old and within", "pay", token="within", sum=10))
    expect("needs_migration", old.call(wallets, "old and over", "pay", token="over", sum=1))
    assert effects(host) == {"within": 1}


@pytest.mark.parametrize("is_served", [False, True])
def test_questions_are_answered_by_their_old_ids(old, serve, host, is_served):
    server = serve_wallets(serve) if is_served else None
    for name in ["asked", "old and asked"]:
        old.operate("answer", old.old_question(name), "--yes")
    old.operate("answer", old.old_question("form"), "--args", '{"sum": 30}')
    say_yes_to_new_words(old, "asked with a text", 'Pay 30 for "two books"?')

    server = server or serve_wallets(serve)
    for name, call, arguments in [
        ("asked", "donate", {"sum": 30}),
        ("old and asked", "donate", {"sum": 30}),
        ("form", "tip", {}),
        ("asked with a text", "buy", {"token": "two books", "sum": 30}),
        ("answered", "buy", {"token": "answered", "sum": 30}),
    ]:
        result = expect("ok", old.call(server, name, call, 1, **arguments))
        assert (result["answered_elsewhere"], result["data"]["spent"]) == (True, 30)
        assert old.open_questions(name) == []
    assert effects(host) == {"asked": 1, "old and asked": 1, "form": 1, "two books": 1}


def say_yes_to_new_words(old, name, words):
    """Text is now quoted, and a yes is only to the words that were listed."""
    refused = old.workspace.operate("answer", old.old_question(name), "--yes")
    assert refused.returncode == 1 and words in refused.stderr, refused
    (question,) = old.open_questions(name)
    assert question["prompt"] == words and question["id"] in refused.stderr
    old.operate("answer", question["id"], "--yes")


def test_an_agent_that_repeats_its_call_leaves_one_question(old, wallets, host):
    asked = expect("awaiting_person", old.call(wallets, "asked", "donate", sum=30))
    assert [question["id"] for question in old.open_questions("asked")] == [asked["pending"]]
    old.operate("answer", asked["pending"], "--yes")
    old.workspace.operate("answer", old.old_question("asked"), "--yes")
    assert old.open_questions("asked") == []
    assert effects(host) == {"asked": 1}


def test_what_was_waiting_is_in_the_inbox(old, workspace):
    with (
        listening(workspace, "wallet") as url,
        httpx2.Client(trust_env=False, follow_redirects=True) as browser,
    ):
        code = old.operate("login").strip()
        page = browser.post(urljoin(url, "/inbox/sign-in"), data={"credential": code}).text
        waiting = {row["id"] for row in workspace.listing("pending") if row["machine"] == "Wallet"}
        # The default store also has another project's wallet.
        waiting -= {old.ids.get("namesake")}
        assert old.old_question("asked") in waiting and len(waiting) > 5
        assert set(re.findall(r'class="card" href="/inbox/(\w+)"', page)) == waiting


def test_each_caller_of_a_gate_keeps_their_instance(old, workspace, host):
    with listening(workspace, "tab", "--gate") as url:
        ann, bob, eve = (StatelessClient(url, token_of(name)) for name in ["ann", "bob", "eve"])
        say_yes_to_new_words(old, "ann", 'Pay 55 for "ann asked"?')
        expect("ok", ann.call("pay", token="ann asked", sum=55))
        expect("in_doubt", bob.call("pay", token="early", sum=1))
        old.operate("resolve", old.ids["bob"], "--ok", "null")
        expect("ok", eve.call("pay", token="eve answered", sum=55))
        for name, caller in [("ann", ann), ("bob", bob), ("eve", eve)]:
            assert OVER_THE_LIMIT in caller.call("pay", token="over", sum=11)["message"]
            expect("ok", caller.call("pay", token=name, sum=5))
    assert [old.row(name)["data"]["spent"] for name in ["ann", "bob", "eve"]] == [100, 95, 100]
    assert effects(host) == {"ann asked": 1, "ann": 1, "bob": 1, "eve": 1}


def test_the_instance_of_a_gate_on_stdio_can_be_served_again(old, serve):
    gate = serve("--gate", "--instance", old.ids["tab on stdio"], machine=Path("tab"))
    assert OVER_THE_LIMIT in gate.call("pay", token="over", sum=11)["message"]
    expect("ok", gate.call("pay", token="within", sum=10))


def test_an_old_import_goes_on_once_it_is_upgraded(old, workspace):
    refused = workspace.operate("serve", "shop", "--gate")
    assert refused.returncode == 1 and "vsm import --upgrade" in refused.stderr
    assert workspace.run("import", "--upgrade", "shop").returncode == 0
    with listening(workspace, "shop", "--gate") as url:
        agent = StatelessClient(url)
        assert agent.call("send_refund", id="answered", sum=60) == {"outcome": "ok", "reply": "0042"}
        expect("ok", agent.call("send_refund", id="third", sum=1))
        assert OVER_THE_LIMIT in agent.call("send_refund", id="fourth", sum=1)["message"]
    assert [line.split()[0] for line in (workspace.folder / "paid.txt").read_text().splitlines()] == ["third"]
    assert old.row("shop")["data"] == {"refunds": 3}
    resolved = json.loads(old.operate("resolve", old.ids["shop on stdio"], "--ok", '{"content": []}'))
    assert resolved["data"] == {"refunds": 1}


@pytest.mark.parametrize("old", ["default"], indirect=True)
def test_projects_that_shared_the_default_store_are_told_apart(old, wallets, serve):
    namesake = serve_wallets(serve, "namesake")
    assert namesake.call("wallet_start", wallet="namesake")["instance"] == old.ids["namesake"]
    assert old.call(namesake, "namesake", "pay", token="over", sum=11)["message"] == OVER_THE_LIMIT
    assert namesake.call("wallet_start", wallet="keyed")["data"]["spent"] == 0
    assert wallets.call("wallet_start", wallet="namesake")["data"]["spent"] == 0
