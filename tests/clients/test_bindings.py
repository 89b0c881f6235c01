"""What only a whole server shows of its bindings: the SDK's servers, proxies, TLS and signals."""

import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.agent import YES, Person, connect
from support.counting_host import CountingHost
from support.postgres import free_port
from support.workspace import FIXTURES, MACHINES, PATIENCE, eventually

pytestmark = pytest.mark.anyio
SHOP = [sys.executable, str(FIXTURES / "shop_server.py")]


def refund_behind(workspace, server):
    host = '[host."*"]\nmcp = "shop"\nrejected = ["The card has expired"]'
    workspace.write("vsm.toml", f"{host}\n[mcp.shop]\n{server}")
    return workspace.write("refund.vsm", (MACHINES / "refund.vsm").read_text())


async def approve(agent, order):
    started = await agent.call("refund_start", order_id=order)
    assert started["data"]["paid"] == 40.1, started
    return await agent.step(started, "refund_request", amount=12.5, reason="Damaged")


async def pay(agent, order):
    return await agent.step(await approve(agent, order), "refund_pay")


@contextmanager
def shop_on(port, workspace):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SHOP, str(port)], cwd=workspace.folder) as process:
        try:
            eventually(is_listening)
            yield
        finally:
            process.kill()


async def test_a_stdio_server_is_restarted_and_its_last_effect_is_not_resent(workspace):
    async with connect(
        workspace, refund_behind(workspace, f"command = {SHOP}"), "legacy", Person(YES)
    ) as agent:
        assert (await agent.call("refund_start", order_id="missing"))["code"] == "guard"
        rejected = await pay(agent, "rejected")
        assert rejected["code"] == "effect_failed" and "expired" not in rejected["message"]
        assert "The card has expired." in str(workspace.journal(rejected["instance"]))
        assert (await pay(agent, "fatal"))["code"] == "in_doubt"
        assert (await pay(agent, "next"))["reply"] == "0042"
    assert (workspace.folder / "paid.txt").read_text() == "fatal 12.5\nnext 12.5\n"


async def test_an_http_server_may_restart_between_calls(workspace):
    port = free_port()
    machine = refund_behind(workspace, f'url = "http://127.0.0.1:{port}/mcp?token=hidden"')
    async with connect(workspace, machine, "legacy", Person(YES)) as agent:
        with shop_on(port, workspace):
            first, second = await approve(agent, "first"), await approve(agent, "second")
        with shop_on(port, workspace):
            assert (await agent.step(first, "refund_pay"))["reply"] == "0042"
        unsent = await agent.step(second, "refund_pay")
        assert unsent["code"] == "host_error" and "hidden" not in unsent["message"]
    assert (workspace.folder / "paid.txt").read_text() == "first 12.5\n"


def pay_once(server, token):
    till = server.call("till_start", till=token)
    return server.call("till_pay", instance=till["instance"], revision=till["revision"], token=token)


def test_loopback_never_goes_through_a_proxy(workspace, host, serve):
    with CountingHost() as proxy:
        workspace.environment |= dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], proxy.url)
        assert pay_once(serve(), "direct")["outcome"] == "ok"
        proxy.shutdown()
    assert (host.counts(), proxy.counts()) == ({"direct": 1}, {})


def test_https_needs_a_trusted_certificate(workspace, host, serve):
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=host"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem"
    )
    subprocess.run(certify.split(), cwd=workspace.folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(workspace.folder / "cert.pem", workspace.folder / "key.pem")
    host.socket = context.wrap_socket(host.socket, server_side=True)
    workspace.environment["TILL_HOST"] = host.url.replace("http", "https")
    refused = pay_once(serve(), "distrusted")
    assert refused["code"] == "host_error" and "certificate" in refused["message"]
    workspace.environment["SSL_CERT_FILE"] = str(workspace.folder / "cert.pem")
    assert pay_once(serve(), "trusted")["outcome"] == "ok"
    assert host.counts() == {"trusted": 1}


def test_ctrl_c_lets_an_effect_finish_and_be_stored(workspace, serve):
    script = "touch begun; until [ -e go ]; do sleep 0.05; done; touch done"
    config = workspace.write("vsm.toml", f'[host."*"]\ncommand = ["sh", "-c", "{script}"]')
    server = serve("--config", str(config))
    till = server.call("till_start", till="till")
    server.send("till_pay", instance=till["instance"], revision=till["revision"], token="slow")
    eventually((workspace.folder / "begun").exists)
    os.killpg(server.process.pid, signal.SIGINT)
    workspace.write("go", "")
    server.process.wait(PATIENCE)
    assert (workspace.folder / "done").exists()
    assert serve("--config", str(config)).call("vsm_status", instance=till["instance"])["data"]["steps"] == 1
