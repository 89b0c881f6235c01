"""Stores that the released vsm (commit 071bbdf) wrote, kept as SQL in `fixtures/released/`.

To write them again, run this in `tests/clients`: `VSM=RELEASED_BINARY python -m support.released`.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from threading import Event

from support.counting_host import CountingHost
from support.postgres import Postgres, pg_dump, psql
from support.replica import Replica
from support.web import StatelessClient, listening
from support.workspace import FIXTURES, PATIENCE, Json, Workspace, eventually

RELEASED = FIXTURES / "released"
STORES = ["sqlite", "postgres", "default"]
# Every credential in a `vsm.toml` begins so.
CREDENTIAL = "credential-of-the-"
GATE_CALLERS = [("ann", "Tab"), ("bob", "Tab"), ("eve", "Tab"), ("local", "Shop")]


def lay_out(workspace: Workspace, store: str) -> None:
    """Copies the machines. On the default store, a second project has a `Wallet` too."""
    for name in ["wallet", "tab", "shop"]:
        shutil.copytree(RELEASED / name, workspace.folder / name)
    shutil.copy(FIXTURES / "shop_server.py", workspace.folder)
    workspace.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if store == "default":
        shutil.copytree(RELEASED / "wallet", workspace.folder / "namesake")
        workspace.store, workspace.environment["XDG_DATA_HOME"] = "", str(workspace.folder / "share")


def sqlite_file(workspace: Workspace) -> Path:
    return workspace.folder / ("store.db" if workspace.store else "share/vsm/store.db")


def token_of(caller: str) -> str:
    return f"{CREDENTIAL}agent-of-{caller}"


def load(workspace: Workspace, store: str) -> Json:
    """Fills the workspace's store, and gives what the released vsm said about it."""
    lay_out(workspace, store)
    said: Json = json.loads((RELEASED / f"{store}.json").read_text())
    sql = (RELEASED / f"{store}.sql").read_text()
    for placeholder, value in _placeholders(workspace).items():
        sql = sql.replace(placeholder, value)
    # Questions and kept answers last a day, so they are made young again. No hash covers these times.
    age = int(time.time() * 1000) - said["written_at"]
    sql = re.sub(r'(?<="asked_at":)\d+', lambda found: str(int(found[0]) + age), sql)
    renewal = f"records SET expires_at = expires_at + {age};"
    if store == "postgres":
        psql(workspace.store, f"{sql}UPDATE vsm_{renewal}")
    else:
        sqlite_file(workspace).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(sqlite_file(workspace))) as database:
            database.executescript(f"PRAGMA journal_mode = WAL;{sql}UPDATE {renewal}")
    return said


def _placeholders(workspace: Workspace) -> dict[str, str]:
    """What depends on the folder. On the default store, a gate's receipts are named by a hash of its path."""
    folder = workspace.folder.resolve()
    values = {"<folder>": str(folder)}
    for caller, machine in GATE_CALLERS:
        request_id = f"gate {folder / machine.lower() / 'vsm.toml'}"
        parts = [part.encode() for part in [caller, "agent", machine, "", "start", "{}", request_id]]
        digest = hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts))
        values[f"<receipt of {caller} at {machine}>"] = digest.hexdigest()
    return values


class Writer:
    """Uses the released vsm until its store has one of everything."""

    def __init__(self, workspace: Workspace, host: CountingHost) -> None:
        self.workspace, self.host = workspace, host
        self.instances: dict[str, str] = {}
        self.results: dict[str, Json] = {}
        self.is_over = Event()
        host.answer = self.answer
        workspace.environment["TILL_HOST"] = host.url

    def answer(self, token: str) -> str:
        if "doubt" in token:
            raise ConnectionError
        if "killed" in token:
            self.is_over.wait(PATIENCE)
        return ""

    def write(self) -> Json:
        self.use_gates()
        self.use_wallets()
        self.is_over.set()
        said = {name: self.workspace.listing(name) for name in ["instances", "pending"]}
        names, written_at = self.instances, int(time.time() * 1000)
        return said | {"names": names, "results": self.results, "written_at": written_at}

    def name_new_instance(self, name: str) -> None:
        listed = {row["instance"] for row in self.workspace.listing("instances")}
        (self.instances[name],) = listed - set(self.instances.values())

    def say_yes(self, result: Json) -> None:
        (question,) = set(re.findall(r"q_[0-9a-f]+", json.dumps(result)))
        self.workspace.operate("answer", question, "--yes").check_returncode()

    def use_gates(self) -> None:
        with listening(self.workspace, "tab", "--gate") as url:
            for caller, token, sum_, code in [
                ("ann", "ann asked", 55, "awaiting_person"),
                ("bob", "bob doubt", 50, "in_doubt"),
                ("eve", "eve answered", 55, "awaiting_person"),
            ]:
                client = StatelessClient(url, token_of(caller))
                expect("ok", client.call("pay", token=f"{caller} first", sum=40))
                result = expect(code, client.call("pay", token=token, sum=sum_))
                self.name_new_instance(caller)
            self.say_yes(result)
        gate = Replica(self.workspace, Path("tab"), "--gate")
        expect("ok", gate.call("pay", token="stdio first", sum=50))
        expect("ok", gate.call("pay", token="stdio second", sum=40))
        self.name_new_instance("tab on stdio")
        gate.kill()

        with listening(self.workspace, "shop", "--gate") as url:
            client = StatelessClient(url)
            expect("ok", client.call("send_refund", id="first", sum=1))
            self.say_yes(client.call("send_refund", id="answered", sum=60))
            self.name_new_instance("shop")
        gate = Replica(self.workspace, Path("shop"), "--gate")
        expect("in_doubt", gate.call("send_refund", id="fatal", sum=1))
        self.name_new_instance("shop on stdio")
        gate.kill()

    def use_wallets(self) -> None:
        def use(name: str, code: str, call: str, **arguments: object) -> Json:
            self.instances[name] = server.call("wallet_start", wallet=name)["instance"]
            place = {"instance": self.instances[name], "revision": 1}
            return expect(code, server.call(f"wallet_{call}", **place, **arguments))

        if not self.workspace.store:
            server = Replica(self.workspace, Path("namesake"))
            use("namesake", "ok", "pay", token="namesake", sum=90)
            server.kill()

        source = (RELEASED / "wallet" / "wallet.vsm").read_text()
        self.workspace.write("wallet/wallet.vsm", source.replace("LIMIT = 100", "LIMIT = 1_000"))
        server = Replica(self.workspace, Path("wallet"))
        use("old and within", "ok", "pay", token="old and within", sum=90)
        use("old and over", "ok", "pay", token="old and over", sum=900)
        use("old and asked", "awaiting_person", "donate", sum=30)
        use("old and in doubt", "in_doubt", "pay", token="old and in doubt", sum=90)
        server.kill()

        self.workspace.write("wallet/wallet.vsm", source)
        server = Replica(self.workspace, Path("wallet"))
        self.results["start"] = server.call("wallet_start", wallet="keyed", request_id="start")
        self.results["pay"] = use("keyed", "ok", "pay", token="keyed", sum=90, request_id="pay")
        use("finished", "ok", "close")
        use("parked", "ok", "park")
        use("asked", "awaiting_person", "donate", sum=30)
        use("asked with a text", "awaiting_person", "buy", token="two books", sum=30)
        use("form", "awaiting_person", "tip")
        self.say_yes(use("answered", "awaiting_person", "buy", token="answered", sum=30))
        use("doubt", "in_doubt", "pay", token="doubt", sum=90)
        for name, call, more in [("killed", "pay", {"sum": 90}), ("killed and idempotent", "tell", {})]:
            self.instances[name] = server.call("wallet_start", wallet=name)["instance"]
            server.send(f"wallet_{call}", instance=self.instances[name], revision=1, token=name, **more)
        eventually(lambda: {"killed", "killed and idempotent"} <= self.host.counts().keys())
        use("armed", "ok", "arm")
        server.kill()


def expect(code: str, result: Json) -> Json:
    assert result.get("code", result["outcome"]) == code, result
    return result


def _dump(workspace: Workspace, store: str) -> str:
    if store == "postgres":
        # The settings at the top differ between versions of PostgreSQL.
        lines = pg_dump(workspace.store).splitlines()
        lines = [line for line in lines if line and not line.startswith(("--", "SET ", "SELECT ", "\\"))]
    else:
        with closing(sqlite3.connect(sqlite_file(workspace))) as database:
            lines = list(database.iterdump())
            for mark in ["application_id", "user_version"]:
                lines.append(f"PRAGMA {mark} = {database.execute(f'PRAGMA {mark}').fetchone()[0]};")
    sql = "\n".join(lines) + "\n"
    for placeholder, value in _placeholders(workspace).items():
        assert value in sql or store != "default", placeholder
        sql = sql.replace(value, placeholder)
    return sql


def _write_fixtures() -> None:
    with tempfile.TemporaryDirectory() as database_folder:
        postgres = Postgres(Path(database_folder))
        try:
            for store in STORES:
                with tempfile.TemporaryDirectory() as folder, CountingHost() as host:
                    workspace = Workspace(Path(folder))
                    if store == "postgres":
                        workspace.store = postgres.new_database()
                    lay_out(workspace, store)
                    said = Writer(workspace, host).write()
                    host.shutdown()
                    (RELEASED / f"{store}.sql").write_text(_dump(workspace, store))
                    lines = [f"{json.dumps(name)}: {json.dumps(part)}" for name, part in said.items()]
                    (RELEASED / f"{store}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        finally:
            postgres.crash()


if __name__ == "__main__":
    _write_fixtures()
