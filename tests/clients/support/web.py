"""`vsm serve --http`, the official SDK's client on it, and a person who fills in its pages."""

import json
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import httpx2
from mcp import Client
from mcp.client.session import ElicitationFnT
from mcp.client.streamable_http import streamable_http_client

from support.agent import Agent
from support.replica import META, read_result
from support.workspace import PATIENCE, VSM, Json, Workspace


@contextmanager
def listening(workspace: Workspace, *arguments: str | Path) -> Iterator[str]:
    """Gives the URL of MCP on a server that ends with the block."""
    command = [VSM, "serve", *arguments, "--http", "127.0.0.1:0", *workspace.store_flags()]
    with subprocess.Popen(
        command, cwd=workspace.folder, env=workspace.environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            assert url, "the server did not start"
            yield url
        finally:
            process.kill()


def holding(token: str) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=PATIENCE, trust_env=False)


class StatelessClient:
    """Calls tools as `Replica` does, from any thread, but over HTTP."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
        } | ({"Authorization": f"Bearer {token}"} if token else {})

    def call(self, tool: str, **arguments: Any) -> Json:
        params = {"name": tool, "arguments": arguments, "_meta": META}
        response = httpx2.post(
            self.url,
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
            headers=self.headers | {"Mcp-Name": tool},
            timeout=PATIENCE,
            trust_env=False,
            # The address is plain HTTP, and loading the root certificates would take longer than the call.
            verify=False,
        )
        last_line = response.raise_for_status().text.strip().splitlines()[-1]
        return read_result(json.loads(last_line.removeprefix("data:")))


@asynccontextmanager
async def connect(
    url: str, token: str, era: str, person: ElicitationFnT | None = None
) -> AsyncIterator[Agent]:
    """Without a person, the client does not declare elicitation."""
    async with holding(token) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(
            transport, mode=era, elicitation_callback=person, read_timeout_seconds=PATIENCE
        ) as client:
            tools = (await client.list_tools()).tools
            yield Agent(client, {tool.name: tool.output_schema for tool in tools})


async def fill_in(url: str, credential: str, **answers: str) -> None:
    """Signs in, and sends the page's form."""
    async with httpx2.AsyncClient(timeout=PATIENCE, trust_env=False) as http:
        await http.post(urljoin(url, "sign-in"), data={"credential": credential})
        await send_form(http, url, **answers)


async def send_form(http: httpx2.AsyncClient, url: str, **answers: str) -> httpx2.Response:
    """Sends the page's form as a browser would, with its other fields left empty."""
    form = hidden_fields((await http.get(url)).raise_for_status().text)
    values = {f"value.{name}": [answer] for name, answer in answers.items()}
    return (await http.post(url, data=form | values, follow_redirects=True)).raise_for_status()


def hidden_fields(page: str) -> dict[str, list[str]]:
    parser = _HiddenFields()
    parser.feed(page)
    return parser.values


class _HiddenFields(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, list[str]] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if attributes.get("type") == "hidden":
            self.values.setdefault(attributes["name"], []).append(attributes["value"])
