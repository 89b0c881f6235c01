"""The official SDK's client on a served machine, with a scripted person at its side."""

import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, TextContent

from support.workspace import PATIENCE, VSM, Json, Workspace

ERAS = ["legacy", "2026-07-28"]
YES = ElicitResult(action="accept", content={"confirm": True})


class Person:
    """Gives these answers in turn, and then the last for ever."""

    def __init__(self, *answers: ElicitResult) -> None:
        self.answers = list(answers)
        self.questions: list[Any] = []

    async def answer(self, context: Any, params: Any) -> ElicitResult:
        self.questions.append(params)
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]


class Agent:
    def __init__(self, client: Client, output_schemas: dict[str, Json | None]) -> None:
        self.client = client
        self.output_schemas = output_schemas

    async def call(self, tool: str, **arguments: Any) -> Json:
        """The structured result, once it is seen to keep what every result promises."""
        result = await self.client.call_tool(tool, arguments)
        structured: Json = result.structured_content
        assert bool(result.is_error) == (structured["outcome"] != "ok")
        texts = [block.text for block in result.content if isinstance(block, TextContent)]
        assert json.loads(texts[-1]) == structured
        Draft202012Validator(self.output_schemas[tool] or {}).validate(structured)
        return structured

    async def step(self, last: Json, tool: str, **arguments: Any) -> Json:
        """A call on the instance and revision of an earlier result."""
        return await self.call(tool, instance=last["instance"], revision=last["revision"], **arguments)


def connect(
    workspace: Workspace, machine: Path, era: str, person: Person | None = None
) -> AbstractAsyncContextManager[Agent]:
    return launch(workspace, [VSM, "serve", str(machine), "--store", workspace.store], era, person)


@asynccontextmanager
async def launch(
    workspace: Workspace, command: list[str], era: str, person: Person | None = None
) -> AsyncIterator[Agent]:
    """Without a person, the client does not declare elicitation."""
    server = StdioServerParameters(
        command=command[0], args=command[1:], env=workspace.environment, cwd=workspace.folder
    )
    callback = person.answer if person else None
    async with Client(
        server, mode=era, elicitation_callback=callback, read_timeout_seconds=PATIENCE
    ) as client:
        tools = (await client.list_tools()).tools
        yield Agent(client, {tool.name: tool.output_schema for tool in tools})
