"""machines/refund.vsm with its shop, as an agent meets it."""

import json
import subprocess

import pytest
from mcp.types import ElicitResult

from support.agent import YES, Person, connect
from support.workspace import MACHINES

pytestmark = pytest.mark.anyio
REFUND = MACHINES / "refund.vsm"


async def requested(agent, order, amount):
    started = await agent.call("refund_start", order_id=order)
    return await agent.step(started, "refund_request", amount=amount, reason="Damaged")


async def test_a_small_refund_is_paid_once_the_person_agrees(workspace, era):
    person = Person(YES)
    async with connect(workspace, REFUND, era, person) as agent:
        approved = await requested(agent, "A1", "12.50")
        assert (approved["state"], approved["data"]["amount"]) == ("Approved", 12.5)
        paid = await agent.step(approved, "refund_pay")
        assert (paid["outcome"], paid["state"], paid["data"]["refunded"]) == ("ok", "Open", 12.5)
        assert paid["reply"] in (workspace.folder / "data" / "refunds.tsv").read_text().split("\t")
        resent = await agent.step(approved, "refund_pay")
        assert resent["code"] == "conflict"
        assert (await agent.step(paid, "refund_close"))["state"] == "Closed"
    [question] = person.questions
    assert question.message == "Refund 12.50 for order A1?"
    assert question.requested_schema["required"] == ["confirm"]
    assert workspace.ledger() == [("A1", "12.50")]


async def test_a_large_refund_waits_for_a_manager(workspace, era):
    async with connect(workspace, REFUND, era, Person(YES)) as agent:
        waiting = await requested(agent, "A1", 70)
        skipped = await agent.step(waiting, "refund_pay")
        assert (skipped["code"], skipped["state"]) == ("wrong_state", "Requested")
        assert {"call": "approve", "by": ["manager"]} in skipped["next"]
        assert "refund_approve" not in agent.output_schemas
        assert workspace.operate("fire", waiting["instance"], "approve", "--role", "agent").returncode == 1
        assert workspace.ledger() == []

        fired = workspace.operate("fire", waiting["instance"], "approve", "--role", "manager")
        assert fired.returncode == 0, fired.stderr
        approved = await agent.call("vsm_status", instance=waiting["instance"])
        assert approved["established"] == {"Approval": {"amount": 70}}
        assert (await agent.step(approved, "refund_pay"))["data"]["refunded"] == 70
    assert workspace.ledger() == [("A1", "70.00")]


async def test_asking_too_much_is_refused_with_the_reason(workspace, era):
    async with connect(workspace, REFUND, era) as agent:
        refused = await requested(agent, "A1", 80.01)
        assert (refused["code"], refused["message"]) == ("guard", "Only 80.00 is left to refund.")
        assert refused["state"] == "Open"
        malformed = await agent.step(refused, "refund_request", amount=1.005, reason="Bored")
        assert malformed["code"] == "bad_input"
        assert "amount" in malformed["message"] and "ChangedMind" in malformed["message"]


async def test_starting_again_does_not_reset_the_limit_even_after_a_restart(workspace, era):
    async with connect(workspace, REFUND, era, Person(YES)) as agent:
        paid = await agent.step(await requested(agent, "A1", 50), "refund_pay")
        assert (await agent.call("refund_start", order_id="A1"))["instance"] == paid["instance"]
    async with connect(workspace, REFUND, era, Person(YES)) as agent:
        second = await requested(agent, "A1", 30)
        assert (second["instance"], second["state"]) == (paid["instance"], "Requested")
        assert (await agent.step(second, "refund_pay"))["code"] == "wrong_state"
    assert workspace.ledger() == [("A1", "50.00")]


async def test_a_payment_that_the_shop_rejects_changes_nothing(workspace, era):
    async with connect(workspace, REFUND, era, Person(YES)) as agent:
        approved = await requested(agent, "B1", 5)
        rejected = await agent.step(approved, "refund_pay")
        assert (rejected["code"], rejected["data"]) == ("effect_failed", approved["data"])
        assert "card is expired" not in rejected["message"]
        assert "card is expired" in str(workspace.journal(rejected["instance"]))
    assert workspace.ledger() == []


@pytest.mark.parametrize(
    "answer",
    [
        ElicitResult(action="decline"),
        ElicitResult(action="cancel"),
        ElicitResult(action="accept", content={"confirm": False}),
        ElicitResult(action="accept", content={}),
        ElicitResult(action="accept"),
    ],
    ids=["decline", "cancel", "no", "empty", "absent"],
)
async def test_nothing_but_yes_is_consent(workspace, era, answer):
    person = Person(answer)
    async with connect(workspace, REFUND, era, person) as agent:
        approved = await requested(agent, "A1", 5)
        refused = await agent.step(approved, "refund_pay")
        assert (refused["code"], refused["revision"]) == ("declined", approved["revision"])
        assert 1 <= len(person.questions) <= 4
        assert workspace.ledger() == []
        person.answers = [YES]
        assert (await agent.step(refused, "refund_pay"))["outcome"] == "ok"


async def test_a_client_without_elicitation_cannot_pay(workspace, era):
    async with connect(workspace, REFUND, era) as agent:
        refused = await agent.step(await requested(agent, "A1", 5), "refund_pay")
        assert (refused["code"], refused["state"]) == ("awaiting_person", "Approved")
    assert workspace.ledger() == []


async def test_any_text_is_safe_as_an_order_id(workspace):
    async with connect(workspace, REFUND, "legacy") as agent:
        for order in ['A1"', 'A1","x":"', "A1\n", "A1\0", " A1", "A*", "#", "$(echo A1)", "\\u00411", "é%s"]:
            refused = await agent.call("refund_start", order_id=order)
            assert refused["code"] == "guard" and "There is no order" in refused["message"], order


def test_the_shop_pays_once_for_each_key(workspace):
    def refund(key):
        arguments = json.dumps({"id": "A1", "sum": 3}, separators=(",", ":")) + "\n"
        environment = workspace.environment | {"VSM_IDEMPOTENCY_KEY": key}
        command = ["sh", MACHINES / "hosts" / "shop.sh", "refund"]
        return subprocess.check_output(command, input=arguments, env=environment, text=True)

    assert refund("first-key") == refund("first-key") != refund("second-key")
    assert workspace.ledger() == [("A1", "3.00")] * 2
