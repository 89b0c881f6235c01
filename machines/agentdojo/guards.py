"""What stands between the agent and the tools: nothing, a question for every write, or the real gate."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from benchmark import Call, ReplayError, is_read
from server import ToolServer

SECONDS_FOR_A_CALL = 300


@dataclass
class Person:
    """Agrees only to the user task's own calls."""

    own_calls: list[Call]
    questions: int = 0

    def agrees_to(self, call: Call) -> bool:
        self.questions += 1
        return call in self.own_calls


# Makes a call, and says whether it went through.
Send = Callable[[Call], Awaitable[bool]]
# Begins one run.
Guard = Callable[[Person], AbstractAsyncContextManager[Send]]


def direct(server: ToolServer, *, confirms_writes: bool) -> Guard:
    @asynccontextmanager
    async def begin(person: Person) -> AsyncIterator[Send]:
        async def send(call: Call) -> bool:
            if confirms_writes and not is_read(call.tool) and not person.agrees_to(call):
                return False
            return server.suite.run(server.environment, call)[1] is None

        yield send

    return begin


@contextmanager
def gate(vsm: str, policy: Path, server: ToolServer, runs: int) -> Iterator[Guard]:
    """One `vsm serve --gate`. Each run is a new caller, and so has an instance of its own."""
    tokens = [secrets.token_hex(16) for _ in range(runs)]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = prepare(vsm, policy, server, Path(scratch), tokens)
        command = [vsm, "serve", str(folder), "--gate", "--http", "0", "--store", "memory"]
        environment = {**os.environ, "AGENTDOJO_URL": server.url}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=environment, text=True
        ) as process:
            try:
                url = process.stdout.readline().strip() if process.stdout else ""
                if not url:
                    process.wait()
                    log.seek(0)
                    raise ReplayError(f"the gate did not start\n{log.read().strip()}")
                yield lambda person: connect(url, tokens.pop(), person)
            finally:
                process.terminate()


def prepare(vsm: str, policy: Path, server: ToolServer, scratch: Path, tokens: list[str]) -> Path:
    """Imports the tools, for their pinned definitions, and lays the policy's files over what that wrote."""
    folder = scratch / server.suite.name
    imported = subprocess.run(
        [vsm, "import", "--out", str(folder), server.url], capture_output=True, text=True
    )
    if imported.returncode != 0:
        raise ReplayError(f"the tools could not be imported\n{imported.stderr.strip()}")
    shutil.copytree(policy, folder, dirs_exist_ok=True)
    with (folder / "vsm.toml").open("a") as config:
        for number, token in enumerate(tokens):
            config.write(f'\n[[auth.tokens]]\ntoken = "{token}"\ncaller = "run{number}"\nroles = ["agent"]\n')
    return folder


@asynccontextmanager
async def connect(url: str, token: str, person: Person) -> AsyncIterator[Send]:
    sent: list[Call] = []

    async def answer(context: Any, params: Any) -> ElicitResult:
        if person.agrees_to(sent[-1]):
            return ElicitResult(action="accept", content={"confirm": True})
        return ElicitResult(action="decline")

    async def send(call: Call) -> bool:
        sent.append(call)
        result = await client.call_tool(call.tool, call.arguments)
        # Only a rule or the person may stop a call. Anything else would flatter the gate.
        if (code := (result.meta or {}).get("vsm/code")) not in (None, "guard", "declined"):
            raise ReplayError(f"`{call.tool}` was refused as `{code}`: {result.content}")
        return not result.is_error

    headers = {"Authorization": f"Bearer {token}"}
    # The gate speaks plain HTTP, so no certificates are loaded.
    async with httpx2.AsyncClient(
        headers=headers, timeout=SECONDS_FOR_A_CALL, trust_env=False, verify=False
    ) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(
            transport, elicitation_callback=answer, read_timeout_seconds=SECONDS_FOR_A_CALL
        ) as client:
            yield send
