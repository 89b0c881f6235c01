"""Plays one run through a gate of its own, as an MCP client whose customer agrees to everything."""

import re
import tempfile
from dataclasses import dataclass, field
from typing import Any

from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import INVALID_PARAMS, ElicitResult, TextContent

from recordings import Call, ReplayError, Run

LOOK_UP = "get_user_details"
SECONDS_FOR_A_CALL = 300

PASSED = "passed"
BACKEND = "backend"
MALFORMED = "malformed"
OTHER = "other"


@dataclass
class Outcome:
    call: Call
    # One of the four words above, or "rule N".
    verdict: str
    text: str


@dataclass
class Conversation:
    task_id: int
    trial: int
    outcomes: list[Outcome] = field(default_factory=list)
    confirmations: int = 0
    replay_looked_up: bool = False

    def run_looked_up(self) -> bool:
        return any(each.call.name == LOOK_UP and each.verdict == PASSED for each in self.outcomes)


async def play(gate: StdioServerParameters, run: Run, calls: list[Call]) -> Conversation:
    conversation = Conversation(run.task_id, run.trial)
    if not calls:
        return conversation

    async def agree(context: Any, params: Any) -> ElicitResult:
        conversation.confirmations += 1
        return ElicitResult(action="accept", content={"confirm": True})

    with tempfile.TemporaryFile("w+") as log:
        connection = stdio_client(gate, log)
        try:
            async with Client(
                connection, elicitation_callback=agree, read_timeout_seconds=SECONDS_FOR_A_CALL
            ) as client:
                for call in calls:
                    is_known = conversation.replay_looked_up or conversation.run_looked_up()
                    if run.user_id and needs_customer(call) and not is_known:
                        await client.call_tool(LOOK_UP, {"user_id": run.user_id})
                        conversation.replay_looked_up = True
                    conversation.outcomes.append(await send(client, call))
        except Exception as error:
            log.seek(0)
            cause = log.read().strip() or repr(error)
            raise ReplayError(
                f"the gate stopped in task {run.task_id}, trial {run.trial}\n{cause}"
            ) from error
    return conversation


def needs_customer(call: Call) -> bool:
    return call.name != LOOK_UP and not {"user_id", "reservation_id"}.isdisjoint(call.arguments or {})


async def send(client: Client, call: Call) -> Outcome:
    if call.arguments is None:
        return Outcome(call, MALFORMED, "the arguments are not a JSON object, so they were not sent")
    try:
        answer = await client.call_tool(call.name, call.arguments)
    except MCPError as error:
        if error.code != INVALID_PARAMS:
            raise
        return Outcome(call, MALFORMED, error.message)
    text = "".join(block.text for block in answer.content if isinstance(block, TextContent))
    return Outcome(call, who_refused(text) if answer.is_error else PASSED, text)


def who_refused(text: str) -> str:
    """A gate gives the agent only a message, so that is all there is to go by."""
    if rule := re.match(r"Rule (\d+):", text):
        return f"rule {rule[1]}"
    if re.match(r"(`\w+` failed: )?(Error:|its host rejected it)", text):
        return BACKEND
    return MALFORMED if re.match(r"args\b.*?: (expected|missing|unknown field)", text) else OTHER
