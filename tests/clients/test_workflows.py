"""The official client takes the example workflows to their end, in each era and over each transport."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from support import agent as stdio
from support import web
from support.workspace import MACHINES

pytestmark = pytest.mark.anyio

AGENT, PERSON, OTHER = "token-of-the-agent", "token-of-the-person", "token-of-another-agent"
AUTH = f"""
[auth]
tokens = [
  {{ token = "{AGENT}", caller = "ann", roles = ["agent"] }},
  {{ token = "{PERSON}", caller = "ann", roles = ["user"] }},
  {{ token = "{OTHER}", caller = "bob", roles = ["agent"] }},
]
"""
PLANS = [{"environment": "Staging", "replicas": 3}, {"environment": "Production", "replicas": 8}]
ACCOUNT = {"handle": "ann", "email": "ann@shop.test", "password": "correct horse battery", "terms": "true"}


def with_auth(workspace):
    bindings = (MACHINES / "vsm.toml").read_text().replace('"hosts/', f'"{MACHINES}/hosts/')
    return workspace.write("vsm.toml", bindings + AUTH)


@pytest.fixture(params=["stdio", "http"])
def connect(request, workspace, era):
    @asynccontextmanager
    async def connect(machine, person=None):
        if request.param == "stdio":
            async with stdio.connect(workspace, MACHINES / machine, era, person) as agent:
                yield agent
        else:
            with web.listening(workspace, MACHINES / machine, "--config", with_auth(workspace)) as url:
                async with web.connect(url, AGENT, era, person.answer if person else None) as agent:
                    yield agent

    connect.caller = "local" if request.param == "stdio" else "ann"
    return connect


def operate(workspace, *arguments):
    finished = workspace.operate(*arguments)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def accept(**content):
    return ElicitResult(action="accept", content=content)


async def deploy_up_to_the_sign_off(agent):
    result = await agent.call("vsm_drive", machine="Deploy")
    for answer in [{"call": "configure", **PLANS[0]}, {"call": "apply"}, {"call": "configure", **PLANS[1]}]:
        assert answer["call"] in result["question"]["choices"]
        result = await agent.call("vsm_drive", instance=result["instance"], answer=answer)
    return await agent.call("vsm_drive", instance=result["instance"], answer={"call": "sign_off"})


async def finish_deploying(agent, instance):
    await agent.call("vsm_drive", instance=instance)
    await agent.call("vsm_drive", instance=instance, answer={"call": "apply"})
    ended = await agent.call("vsm_drive", instance=instance, answer={"call": "finish"})
    assert (ended["status"], ended["data"]["live"]) == ("ended", ["Staging", "Production"])


async def test_the_agent_deploys_and_the_person_signs_off(connect, workspace):
    person = stdio.Person(accept(agree=True))
    async with connect("deploy.vsm", person) as agent:
        instance = (await deploy_up_to_the_sign_off(agent))["instance"]
        await finish_deploying(agent, instance)
    assert [question.message for question in person.questions] == ["Release to production on 8 replicas?"]
    assert workspace.journal(instance)


async def test_without_elicitation_the_person_signs_off_in_a_terminal(connect, workspace):
    async with connect("deploy.vsm") as agent:
        waiting = await deploy_up_to_the_sign_off(agent)
        assert waiting["code"] == "awaiting_person"
        assert "Release to production on 8 replicas?" in operate(workspace, "pending")
        operate(workspace, "answer", waiting["pending"], "--args", '{"agree": true}')
        await finish_deploying(agent, waiting["instance"])


def authorise(workspace, instance, url):
    """Plays the provider's callback. Its page is not opened."""
    allowed = {"returned_ticket": url.split("ticket=")[1], "allowed": True}
    operate(workspace, "fire", instance, "authorise", "--args", json.dumps(allowed))


async def test_the_person_links_an_account_through_links(connect, workspace):
    class Visitor:
        async def answer(self, context, params):
            if params.mode != "url":
                offered = [
                    choice["const"] for choice in params.requested_schema["properties"]["call"]["oneOf"]
                ]
                return accept(call=next(call for call in offered if call != "give_up"))
            if "/inbox/" in params.url:
                code = operate(workspace, "login", "--caller", connect.caller)
                await web.fill_in(params.url, code, **ACCOUNT)
            else:
                await anyio.to_thread.run_sync(authorise, workspace, instance, params.url)
            return ElicitResult(action="accept")

    async with connect("link_account.vsm", Visitor()) as agent:
        instance = (await agent.call("link_account_start"))["instance"]
        ended = await agent.call("vsm_drive", instance=instance, ask="person")
    assert (ended.get("status"), ended["state"]) == ("ended", "Linked"), ended
    assert ACCOUNT["password"] not in json.dumps([ended, workspace.journal(instance)])


async def test_without_elicitation_an_account_is_linked_from_a_terminal(connect, workspace):
    async with connect("link_account.vsm") as agent:
        waiting = await agent.call("vsm_drive", machine="LinkAccount")
        instance = waiting["instance"]
        operate(workspace, "answer", waiting["pending"], "--args", json.dumps(ACCOUNT))
        authorise(workspace, instance, (await agent.call("vsm_drive", instance=instance))["url"])
        await agent.call("vsm_drive", instance=instance)
        ended = await agent.call("vsm_drive", instance=instance, answer={"call": "link"})
    assert (ended["status"], ended["state"]) == ("ended", "Linked")


async def test_neither_anothers_handle_nor_a_managers_step_is_open_to_an_agent(workspace, era):
    with web.listening(workspace, MACHINES / "refund.vsm", "--config", with_auth(workspace)) as url:
        async with web.connect(url, AGENT, era) as ann, web.connect(url, OTHER, era) as bob:
            started = await ann.call("refund_start", order_id="A1")
            requested = await ann.step(started, "refund_request", amount=70, reason="Damaged")
            instance = requested["instance"]
            assert requested["state"] == "Requested"
            for tool in ["refund_withdraw", "vsm_status", "vsm_drive"]:
                refused = await bob.call(tool, instance=instance)
                assert (refused["code"], refused["state"]) == ("unknown_instance", None)
            with pytest.raises(MCPError, match="no tool `refund_approve`"):
                await ann.client.call_tool("refund_approve", {"instance": instance})
            refused = await ann.call("vsm_drive", instance=instance, answer={"call": "approve"})
            assert (refused["code"], refused["revision"]) == ("bad_input", requested["revision"])
