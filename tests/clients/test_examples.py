"""The official client drives the Rust examples, which `cargo test` builds beside the binary."""

import json
import subprocess

import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from support.agent import YES, Person, launch
from support.service import EXAMPLES

pytestmark = pytest.mark.anyio

MODERN = "2026-07-28"
BOOKING = {"contact.name": "Zoë", "contact.email": "zoe@shop.test", "guests": 4}


def accept(**content):
    return ElicitResult(action="accept", content=content)


def desk(workspace, era, person=None):
    return launch(workspace, [str(EXAMPLES / "server"), workspace.store], era, person)


def restaurant(workspace, era, person=None):
    return launch(workspace, [str(EXAMPLES / "elicit")], era, person)


async def text_of(agent, tool):
    result = await agent.client.call_tool(tool)
    assert not result.is_error, result
    return result.content[0].text


async def round_of(agent, tool, arguments, last=None, answer=None):
    """One round of a modern call, which answers the question of the `last` one."""
    responses = last and dict.fromkeys(last.input_requests, answer)
    return await agent.client.session.call_tool(
        tool,
        arguments,
        input_responses=responses,
        request_state=last and last.request_state,
        allow_input_required=True,
    )


def test_typestate_pays_once_and_resolves_its_doubt():
    output = subprocess.check_output([EXAMPLES / "typestate"], text=True)
    assert output.count("the shop sends 70.00") == 1
    assert output.endswith("closed with 70.00 refunded\n")


async def test_a_machines_tools_work_beside_the_servers_own(workspace, era):
    async with desk(workspace, era, Person(YES)) as agent:
        assert {"refunds_sent", "shop_refund_start", "shop_vsm_drive"} <= set(agent.output_schemas)
        assert "shop_refund_approve" not in agent.output_schemas
        # A client that is told to be modern does not ask for the instructions.
        assert era == MODERN or "shop_refund_<call>" in agent.client.instructions
        started = await agent.call("shop_refund_start", order_id="A1")
        assert (await agent.step(started, "shop_refund_pay"))["code"] == "wrong_state"
        approved = await agent.step(started, "shop_refund_request", amount=30, reason="Damaged")
        assert (await agent.step(approved, "shop_refund_pay"))["reply"] == "R-1"
        assert await text_of(agent, "refunds_sent") == "30.00 for A1"
    assert [entry["call"] for entry in workspace.journal(started["instance"])][-1] == "pay"


async def test_the_command_approves_for_an_embedded_machine(workspace, era):
    async with desk(workspace, era, Person(YES)) as agent:
        started = await agent.call("shop_refund_start", order_id="A1")
        await agent.step(started, "shop_refund_request", amount=70, reason="Damaged")
        fired = workspace.operate("fire", started["instance"], "approve", "--role", "manager")
        assert fired.returncode == 0, fired.stdout + fired.stderr
        approved = await agent.call("shop_vsm_status", instance=started["instance"])
        assert (await agent.step(approved, "shop_refund_pay"))["data"]["refunded"] == 70


async def test_a_tool_drives_the_machine_and_no_step_is_taken_twice(workspace, era):
    request = [accept(call="request"), accept(amount=30, reason="Damaged")]
    person = Person(*request, accept(call="pay"), YES, accept(call="close"))
    async with desk(workspace, era, person) as agent:
        ended = await agent.call("hand_to_customer", order_id="A1")
        assert (ended["status"], ended["state"]) == ("ended", "Closed")
        assert await text_of(agent, "refunds_sent") == "30.00 for A1"
        assert (await agent.call("hand_to_customer", order_id="B1"))["code"] == "guard"
    calls = [entry["call"] for entry in workspace.journal(ended["instance"]) if "state" in entry]
    assert calls == ["start", "request", "pay", "close"]


async def test_a_round_outlives_a_restart_and_is_good_only_for_its_own_call(workspace):
    async with desk(workspace, MODERN, Person(YES)) as agent:
        asked = await round_of(agent, "hand_to_customer", {"order_id": "A1"})
    async with desk(workspace, MODERN, Person(YES)) as agent:
        with pytest.raises(MCPError, match="not issued for this call"):
            await round_of(agent, "hand_to_customer", {"order_id": "A2"}, asked, accept(call="close"))
        ended = await round_of(agent, "hand_to_customer", {"order_id": "A1"}, asked, accept(call="close"))
        assert ended.structured_content["state"] == "Closed"


async def test_a_struct_is_elicited_and_a_wrong_answer_is_asked_again(workspace, era):
    answers = [accept(**BOOKING | {"guests": 200}), accept(guests=4), accept(choice="Garden"), YES]
    async with restaurant(workspace, era, person := Person(*answers)) as agent:
        booked = await text_of(agent, "book")
    assert booked == "Garden: Zoë <zoe@shop.test>, 4 guests with 0 children, billed"
    form, again, tables, confirmation = person.questions
    fields = form.requested_schema["properties"]
    assert form.message == "Who is coming?"
    assert list(fields) == [*BOOKING, "children"]
    assert (fields["guests"]["maximum"], fields["contact.email"]["format"]) == (16, "email")
    assert "1..=16" in again.message
    assert "Hall" in json.dumps(tables.requested_schema) and "Window" not in json.dumps(
        tables.requested_schema
    )
    assert confirmation.message == "Book the Garden table for 4?"


@pytest.mark.parametrize(
    "answers",
    [
        [ElicitResult(action="decline")],
        [accept(**BOOKING, children=4)],
        [accept(**BOOKING), accept(choice="Window")],
        [accept(**BOOKING), accept(choice="Hall"), accept()],
        [accept(**BOOKING), accept(choice="Hall"), accept(confirm=False)],
    ],
    ids=["declined", "against-the-rule", "not-offered", "empty-consent", "no"],
)
async def test_nothing_is_booked_without_valid_answers(workspace, era, answers):
    async with restaurant(workspace, era, Person(*answers)) as agent:
        assert (await agent.call("book"))["code"] == "declined"


async def test_no_answer_sets_a_skipped_field(workspace, era):
    person = Person(accept(**BOOKING, is_on_the_house=True), accept(choice="Hall"), YES)
    async with restaurant(workspace, era, person) as agent:
        assert (await text_of(agent, "book")).endswith("billed")


async def test_a_client_without_elicitation_is_told_so(workspace, era):
    async with restaurant(workspace, era) as agent:
        assert "cannot ask" in (await agent.call("book"))["message"]


async def test_a_consent_cannot_be_sent_twice(workspace):
    async with restaurant(workspace, MODERN, Person(YES)) as agent:
        asked = await round_of(agent, "book", {})
        for answer in [accept(**BOOKING), accept(choice="Hall")]:
            asked = await round_of(agent, "book", {}, asked, answer)
        assert not (await round_of(agent, "book", {}, asked, YES)).is_error
        assert "been used" in (await round_of(agent, "book", {}, asked, YES)).structured_content["message"]


async def test_an_exposed_type_is_a_tool_and_is_described(workspace, era):
    booking = {"contact": {"name": "Zoë", "email": "zoe@shop.test"}, "guests": 4, "children": 0}
    async with restaurant(workspace, era, Person(accept(**BOOKING))) as agent:
        assert set(agent.output_schemas) == {"book", "elicit_booking", "vsm_describe"}
        assert await agent.call("elicit_booking") == {"outcome": "ok", "value": booking, "by": "user"}
        assert (await agent.call("elicit_booking", value=booking))["by"] == "agent"
        for change in [{"guests": 200}, {"is_on_the_house": True}]:
            assert (await agent.call("elicit_booking", value=booking | change))["code"] == "bad_input"
        described = await agent.call("vsm_describe", topic="Booking")
        assert {"name": "guests", "type": "1..=16"} in described["fields"]
        graph = await agent.call("vsm_describe", topic="types")
        assert {"type": "Booking", "is": "struct", "uses": ["Contact"]} in graph["types"]
