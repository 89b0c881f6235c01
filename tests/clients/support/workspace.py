"""A temporary folder in which the built `vsm` runs, with a store and example data of its own."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[3]
MACHINES = ROOT / "machines"
FIXTURES = ROOT / "tests" / "clients" / "fixtures"
VSM = str(Path(os.environ.get("VSM", ROOT / "target" / "debug" / "vsm")).resolve())
# Only a hang waits this long.
PATIENCE = 60

Json = dict[str, Any]
T = TypeVar("T")


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = f"sqlite:{folder / 'store.db'}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "VSM_EXAMPLE_DATA": str(folder / "data"),
        }

    def store_flags(self) -> list[str]:
        """An empty `store` stands for the default one."""
        return ["--store", self.store] if self.store else []

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [VSM, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def operate(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs an operator's command on the store."""
        return self.run(*arguments, *self.store_flags())

    def listing(self, *command: str) -> list[Json]:
        """What an operator's command lists."""
        listed = self.operate(*command, "--json")
        assert listed.returncode == 0, listed.stderr
        return [json.loads(line) for line in listed.stdout.splitlines()]

    def journal(self, instance: str) -> list[Json]:
        """The instance's journal, which must replay."""
        replay = self.operate("replay", instance)
        assert replay.returncode == 0, replay.stdout + replay.stderr
        return self.listing("log", instance)

    def ledger(self) -> list[tuple[str, str]]:
        """The order and sum of each refund that the example shop has paid."""
        path = self.folder / "data" / "refunds.tsv"
        rows = [line.split("\t") for line in path.read_text().splitlines()] if path.exists() else []
        return [(row[1], row[2]) for row in rows]


def eventually(attempt: Callable[[], T]) -> T:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := attempt()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return result
