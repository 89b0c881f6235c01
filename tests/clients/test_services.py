"""The official client drives the examples that mount vsm's routes in a router of their own."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from support.agent import YES, Person
from support.service import Service
from support.web import send_form
from support.workspace import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def start(workspace):
    services = []

    def start(example, *arguments):
        services.append(Service(workspace, example, *arguments))
        return services[-1]

    yield start
    for service in services:
        service.kill()


async def text_of(agent, tool, **arguments):
    return (await agent.client.call_tool(tool, arguments)).content[0].text


async def file(service, era, number="C-1", user="first"):
    async with service.agent(user, era) as agent:
        return await text_of(agent, "file_claim", number=number, sum=250)


async def approve(service, role="manager", number="C-1"):
    async with service.http("second", role) as http:
        return (await http.post(f"/claims/{number}/approve")).status_code


async def test_a_claim_outlives_a_kill_between_any_two_steps(workspace, store, era, start):
    ledger = workspace.folder / "ledger.txt"

    async def then_kill(act, *arguments):
        service = start("claims", ledger)
        result = await act(service, *arguments)
        service.kill()
        return result

    assert await then_kill(file, era) == "250.00 is waiting for a manager"
    assert await then_kill(approve, "agent") == 403
    assert await then_kill(approve) == 200
    receipt = (await then_kill(file, era)).removeprefix("paid, with receipt ")
    assert await then_kill(file, era) == f"paid before, with receipt {receipt}"
    assert ledger.read_text() == "250.00 for C-1 to first\n"
    [claim] = workspace.listing("instances")
    steps = [
        (it["call"], it["caller"]) for it in workspace.journal(claim["instance"]) if it["event"] == "step"
    ]
    assert steps == [("start", "first"), ("approve", "second"), ("pay", "first")]


async def test_a_kill_during_the_transfer_leaves_a_doubt_and_no_second_one(workspace, store, era, start):
    # Opening a pipe that nobody reads holds the transfer up.
    os.mkfifo(pipe := workspace.folder / "pipe")
    service = start("claims", pipe)
    await file(service, era)
    await approve(service)
    paying = asyncio.create_task(file(service, era))
    await asyncio.to_thread(eventually, lambda: workspace.listing("instances")[0]["effects"])
    service.kill()
    paying.cancel()
    with suppress(BaseException):
        await paying

    service = start("claims", ledger := workspace.folder / "ledger.txt")
    [doubted] = eventually(lambda: workspace.listing("instances", "--in-doubt"))
    assert '"in_doubt"' in await file(service, era)
    assert workspace.operate("resolve", doubted["instance"], "--ok", '"R-9"').returncode == 0
    assert await file(service, era) == "paid before, with receipt R-9"
    assert not ledger.exists()


async def test_callers_are_kept_apart_and_each_has_its_own_way_in(workspace, era, start):
    service = start("claims", workspace.folder / "ledger.txt")
    await file(service, era)
    assert '"conflict"' in await file(service, era, user="third")
    [claim] = workspace.listing("instances")
    step = {"instance": claim["instance"], "revision": 1}
    async with service.agent("first", era) as agent:
        with pytest.raises(MCPError, match="no tool"):
            await agent.call("claim_approve", **step)
    async with service.http("first", "agent") as http:
        assert (await http.get("/inbox")).status_code == 403
        assert (await http.get("/inbox", headers={"host": "elsewhere.test"})).status_code == 403
        del http.headers["x-user"]
        assert [(await http.post(path)).status_code for path in ["/mcp", "/inbox/x"]] == [401, 401]
    async with service.http("second", "manager") as http:
        assert claim["instance"] in (await http.get("/inbox")).text
    async with service.agent("second", era, role="manager") as manager:
        assert (await manager.call("claim_approve", **step))["state"] == "Approved"


async def answer(agent, tool, asked, value):
    return await agent.client.call_tool(
        tool, {"vsm_answer": {"id": asked["question"]["id"], "answer": value}}
    )


async def test_a_client_without_elicitation_is_asked_and_passes_a_link_on(workspace, era, start):
    service = start("asking")
    async with service.agent("first", era) as agent:
        asked = await agent.call("save_connection")
        assert (asked["status"], asked["question"]["prompt"]) == ("asking", "Which database is it?")
        again = (await answer(agent, "save_connection", asked, {"address": "10.0.0"})).structured_content
        assert again["code"] == "bad_input" and "address" in again["message"]
        linked = (await answer(agent, "save_connection", again, '{"address": "10.0.0.7"}')).structured_content
        assert linked["code"] == "awaiting_person"
        used = await answer(agent, "save_connection", again, {"address": "10.0.0.8"})
        assert "been used" in used.structured_content["message"]
        async with service.http("third", "user") as stranger, service.http("first", "agent") as model:
            assert [(await it.get(linked["url"])).status_code for it in [stranger, model]] == [404, 403]
        async with service.http("first", "user") as person:
            assert "was taken" in (await send_form(person, linked["url"], user="app", password="short")).text
            second = await agent.call("save_connection")
            assert second["url"] != linked["url"]
            await send_form(person, second["url"], user="app", password="correct horse")
    for path in filter(Path.is_file, workspace.folder.glob("store.db*")):
        assert b"correct horse" not in path.read_bytes()

    # Another replica has only the id to go by.
    async with start("asking").agent("first", era) as agent:
        saved = await text_of(agent, "save_connection", vsm_answer={"id": second["help"].split()[-1]})
    assert saved == "saved app at 10.0.0.7, port 5432, with a password of 13 bytes"


async def test_a_client_that_opens_links_gets_the_result_in_one_call(era, start):
    service = start("asking")

    class Visitor(Person):
        async def answer(self, context, params):
            async with service.http("first", "user") as person:
                await send_form(person, params.url, user="app", password="correct horse")
            return ElicitResult(action="accept")

    async with service.agent("first", era, Visitor()) as agent:
        saved = await answer(
            agent, "save_connection", await agent.call("save_connection"), {"address": "::1"}
        )
    assert saved.content[0].text == "saved app at ::1, port 5432, with a password of 13 bytes"


async def test_an_answer_is_for_one_caller_and_never_stands_for_the_persons(era, start):
    service, value = start("asking"), {"address": "::1", "confirm": True}
    async with service.agent("first", era, person := Person(YES, ElicitResult(action="decline"))) as agent:
        asked = await agent.call("forget_connection")
        async with service.agent("third", era) as other:
            with pytest.raises(MCPError, match="other arguments"):
                await answer(other, "forget_connection", asked, value)
        assert (await answer(agent, "forget_connection", asked, value)).structured_content[
            "code"
        ] == "declined"
    assert [question.message for question in person.questions] == ["Forget a connection?", "Forget ::1?"]
