"""What is served, and what is refused before anything is."""

import json

import pytest
from jsonschema import Draft202012Validator

from support.agent import connect
from support.workspace import MACHINES

pytestmark = pytest.mark.anyio
REFUND = (MACHINES / "refund.vsm").read_text()
# An example that shows a bug is refuted, and so cannot be served.
SERVED = sorted(set(MACHINES.glob("*.vsm")) - set(MACHINES.glob("*_bug.vsm")))


@pytest.mark.parametrize("machine", SERVED, ids=lambda path: path.stem)
async def test_each_example_lists_tools_with_plain_valid_schemas(workspace, era, machine):
    async with connect(workspace, machine, era) as agent:
        tools = (await agent.client.list_tools()).tools
    assert any(tool.name.endswith("_start") for tool in tools)
    for schema in filter(
        None, [schema for tool in tools for schema in (tool.input_schema, tool.output_schema)]
    ):
        Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        assert not {"oneOf", "anyOf", "allOf"} & schema.keys()
        assert '"$ref"' not in json.dumps(schema)


async def test_a_schema_carries_the_bounds_and_the_doc_comment(workspace, era):
    async with connect(workspace, MACHINES / "refund.vsm", era) as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
    assert "Ask for part or all of the money back." in tools["refund_request"].description
    assert "revision" in tools["refund_pay"].input_schema["required"]
    validator = Draft202012Validator(tools["refund_request"].input_schema)
    good = {"instance": "x", "amount": 19.99, "reason": "Damaged"}
    validator.validate(good)
    for wrong in [{"amount": -1}, {"amount": 100_000.01}, {"reason": "Bored"}, {"extra": 1}]:
        assert not validator.is_valid(good | wrong), wrong


async def test_deploy_rolls_out_to_staging(workspace, era):
    async with connect(workspace, MACHINES / "deploy.vsm", era) as agent:
        started = await agent.call("deploy_start")
        early = await agent.step(started, "deploy_configure", environment="Production")
        assert early["code"] == "bad_input"
        cleared = await agent.step(started, "deploy_configure", environment="Staging")
        assert (await agent.step(cleared, "deploy_apply"))["data"]["live"] == ["Staging"]
    assert (
        '{"environment":"Staging","replicas":2}' in (workspace.folder / "data" / "roll_outs.tsv").read_text()
    )


def test_start_up_says_what_was_proved_and_how_to_connect(workspace):
    served = workspace.run("serve", MACHINES / "refund.vsm", "--store", "memory")
    assert (served.returncode, served.stdout) == (0, "")
    assert "proved" in served.stderr and '"command"' in served.stderr


def test_a_refuted_machine_is_never_served(workspace):
    lines = [line for line in REFUND.splitlines(keepends=True) if "refunded + amount <= paid" not in line]
    machine = workspace.write("refund.vsm", "".join(lines))
    checked = workspace.run("check", machine)
    assert checked.returncode == 1
    assert all(word in checked.stdout for word in ["refuted", "start", "request", "pay"])
    for flags in [[], ["--allow-unproved"]]:
        served = workspace.run("serve", machine, "--config", MACHINES / "vsm.toml", *flags)
        assert (served.returncode, served.stdout) == (1, "")
        assert "refuted" in served.stderr


def test_an_unbound_effect_stops_the_server_with_its_stanza(workspace):
    served = workspace.run("serve", workspace.write("refund.vsm", REFUND))
    assert (served.returncode, served.stdout) == (1, "")
    assert "\n[host.find_order]\n" in served.stderr and "\n[host.send_refund]\n" in served.stderr
