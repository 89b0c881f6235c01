"""An example that serves HTTP behind a sign-in of its own, which reads two headers."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.agent import Agent, Person
from support.workspace import PATIENCE, VSM, Workspace

EXAMPLES = Path(VSM).parent / "examples"


class Service:
    def __init__(self, workspace: Workspace, example: str, *arguments: str | Path) -> None:
        self.process = subprocess.Popen(
            [EXAMPLES / example, workspace.store, *arguments],
            cwd=workspace.folder,
            env=workspace.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        self.url = self.process.stdout.readline().strip()

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def http(self, user: str, role: str) -> httpx2.AsyncClient:
        headers = {"x-user": user, "x-role": role}
        return httpx2.AsyncClient(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)

    @asynccontextmanager
    async def agent(
        self, user: str, era: str, person: Person | None = None, role: str = "agent"
    ) -> AsyncIterator[Agent]:
        async with self.http(user, role) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            callback = person.answer if person else None
            async with Client(transport, mode=era, elicitation_callback=callback) as client:
                tools = (await client.list_tools()).tools
                yield Agent(client, {tool.name: tool.output_schema for tool in tools})
