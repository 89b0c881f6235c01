// What the HTTP server lets in, and what it turns away.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { answering, CLIENTS, connect } from "./support/agent.ts";
import { callsOf, exampleHost, REFUND } from "./support/machines.ts";
import { AUTH, mock, serve, TOKENS } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const MCP = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } },
};
const PING = { jsonrpc: "2.0", id: 2, method: "ping" };

const workspace = new Workspace({ after });
const host = await exampleHost(workspace);
const HTTP = `[http]
url = "https://vsm.test"
allowed_hosts = ["inside.test"]
allowed_origins = ["https://app.test"]
max_body_bytes = 10_000
`;
const server = await serve(workspace, HTTP + AUTH + host.bindings, REFUND);

const post = (to, body, headers = {}, token = TOKENS.annsAgent) =>
  to.send("/mcp", { token, headers: { ...MCP, ...headers }, body });
const agentWith = (token, kind = "modern", person = undefined) =>
  connect(workspace, kind, { url: server.url, token }, person);

async function awaitingApproval(agent, order) {
  const started = await agent.call("refund_start", { order_id: order });
  return agent.step(started, "refund_request", { amount: 70, reason: "Damaged" });
}

test("only the server's own names and the allowed origins get in", async () => {
  const { port } = new URL(server.url);
  for (const [headers, status] of [
    [{}, 200],
    [{ host: "VSM.test", origin: "https://vsm.test" }, 200],
    [{ host: "inside.test:8080" }, 200],
    [{ host: `localhost:${port}`, origin: `http://localhost:${port}` }, 200],
    [{ origin: "https://app.test" }, 200],
    [{ host: "other.test" }, 403],
    [{ host: "other.test", origin: "http://other.test" }, 403],
    [{ host: "localhost.other.test" }, 403],
    [{ host: "other.test@localhost" }, 403],
    [{ origin: "https://other.test" }, 403],
    [{ origin: "http://app.test" }, 403],
    [{ origin: "https://app.test.other.test" }, 403],
    [{ origin: "http://localhost:1" }, 403],
    [{ origin: "null" }, 403],
    [{ origin: ["https://app.test", "https://other.test"] }, 400],
  ]) {
    assert.equal((await post(server, INITIALIZE, headers)).status, status, JSON.stringify(headers));
  }
});

test("an allowed origin's page may use MCP, and nothing else", async () => {
  const headers = { origin: "https://app.test", "access-control-request-headers": "authorization" };
  const preflight = await server.send("/mcp", { method: "OPTIONS", headers });
  assert.equal(preflight.status, 204);
  assert.equal(preflight.headers["access-control-allow-origin"], "https://app.test");
  assert.equal(preflight.headers["access-control-allow-headers"], "authorization");
  assert.equal(preflight.headers["access-control-allow-credentials"], undefined);
  assert.equal((await server.send("/metrics", { token: TOKENS.prometheus, headers })).status, 403);
});

test("a request needs a token that is for MCP", async () => {
  for (const [token, status] of [
    ["", 401],
    [`${TOKENS.annsAgent}x`, 401],
    [TOKENS.ann, 403],
    [TOKENS.prometheus, 403],
  ]) {
    const answer = await post(server, INITIALIZE, {}, token);
    assert.equal(answer.status, status, token);
    assert.match(answer.headers["www-authenticate"], /^Bearer realm="vsm"/);
  }
  const inQuery = await server.send(`/mcp?access_token=${TOKENS.annsAgent}`, {
    headers: MCP,
    body: INITIALIZE,
  });
  assert.equal(inQuery.status, 401);
});

test("a body past the limit is refused, whether or not it gives its length", async () => {
  const padded = (length) => JSON.stringify(INITIALIZE).padEnd(length);
  for (const headers of [{}, { "transfer-encoding": "chunked" }]) {
    assert.equal((await post(server, padded(10_000), headers)).status, 200);
    assert.equal((await post(server, padded(10_001), headers)).status, 413);
    assert.match((await post(server, padded(8_000_000), headers)).text, /at most 10000 bytes/);
  }
});

test("a session's id is worth nothing to another caller", async () => {
  const session = { "mcp-session-id": (await post(server, INITIALIZE)).headers["mcp-session-id"] };
  assert.equal((await post(server, PING, session, TOKENS.bobsAgent)).status, 404);
  for (const method of ["GET", "DELETE"]) {
    const answer = await server.send("/mcp", {
      method,
      token: TOKENS.bobsAgent,
      headers: { ...MCP, ...session },
    });
    assert.equal(answer.status, 404);
  }
  assert.equal((await post(server, PING, session, "")).status, 401);
  assert.equal((await post(server, PING, session)).status, 200);
});

test("abandoned sessions make way for new ones, and one in use stays", async () => {
  const open = async () => ({
    "mcp-session-id": (await post(server, INITIALIZE, {}, TOKENS.host)).headers["mcp-session-id"],
  });
  const ping = async (session) => (await post(server, PING, session, TOKENS.host)).status;
  const anns = { "mcp-session-id": (await post(server, INITIALIZE)).headers["mcp-session-id"] };
  const [used, abandoned] = [await open(), await open()];
  assert.equal(await ping(used), 200);
  for (let count = 2; count <= 256; count++) await open();
  assert.deepEqual([await ping(used), await ping(abandoned)], [200, 404]);
  assert.equal((await post(server, PING, anns)).status, 200, "the cap is each caller's own");
});

for (const kind of CLIENTS) {
  test(`another caller's handle changes nothing (${kind})`, async () => {
    const [ann, bob] = [await agentWith(TOKENS.annsAgent, kind), await agentWith(TOKENS.bobsAgent, kind)];
    const requested = await awaitingApproval(ann, `handle-${kind}`);
    const { instance } = requested;
    for (const result of [
      await bob.step(requested, "refund_withdraw"),
      await bob.call("vsm_status", { instance }),
    ]) {
      assert.deepEqual([result.code, result.state, result.data], ["unknown_instance", null, {}]);
    }
    const claimed = await bob.step(requested, "refund_withdraw", { caller: "ann" });
    assert.deepEqual([claimed.outcome, claimed.state], ["refused", null]);
    const restarted = await bob.call("refund_start", { order_id: `handle-${kind}` });
    assert.deepEqual([restarted.code, restarted.instance], ["conflict", null]);
    const status = await ann.call("vsm_status", { instance });
    assert.deepEqual([status.state, status.revision], ["Requested", requested.revision]);
  });

  test(`only a manager approves (${kind})`, async () => {
    const agent = await agentWith(TOKENS.annsAgent, kind, answering({ confirm: true }));
    const requested = await awaitingApproval(agent, `approval-${kind}`);
    const { instance } = requested;
    assert.ok(!agent.tools.includes("refund_approve"));
    await assert.rejects(agent.step(requested, "refund_approve", { role: "manager" }), /no tool/);
    for (const token of [TOKENS.annsAgent, TOKENS.ann, TOKENS.host, TOKENS.prometheus]) {
      assert.equal((await server.send(`/instances/${instance}/approve`, { token, body: {} })).status, 403);
    }
    const status = await agent.call("vsm_status", { instance });
    assert.deepEqual([status.state, status.revision], ["Requested", requested.revision]);

    const approved = await (await agentWith(TOKENS.manager, kind)).step(requested, "refund_approve");
    assert.equal((await agent.step(approved, "refund_pay")).reply, "R-1");
    assert.deepEqual(callsOf(host, "send_refund").at(-1), { id: `approval-${kind}`, sum: 70 });
  });
}

test("a program takes its role's step with plain HTTP", async () => {
  const { instance, revision } = await awaitingApproval(await agentWith(TOKENS.annsAgent), "plain");
  const send = async (path, body, headers) => {
    const { status, text } = await server.send(`/instances/${path}`, {
      token: TOKENS.manager,
      body,
      headers,
    });
    const { code, state, error } = JSON.parse(text);
    return [status, code ?? state ?? error];
  };
  assert.deepEqual(await send(instance), [200, "Requested"]);
  assert.deepEqual(await send("i_0/approve", {}), [404, "unknown_instance"]);
  assert.deepEqual(await send(`${instance}/bless`, {}), [404, "unknown_call"]);
  assert.deepEqual(await send(`${instance}/approve`, "{"), [400, "bad_request"]);
  assert.deepEqual(await send(`${instance}/approve`, { amount: 1 }), [400, "bad_input"]);
  assert.deepEqual(await send(`${instance}/approve?role=host`, {}), [400, "bad_request"]);
  assert.deepEqual(await send(`${instance}/approve?revision=${revision - 1}`, {}), [409, "conflict"]);
  const once = { "idempotency-key": "delivery-1" };
  assert.deepEqual(await send(`${instance}/approve?revision=${revision}`, "", once), [200, "Approved"]);
  assert.deepEqual(await send(`${instance}/approve`, "", once), [200, "Approved"]);
  assert.deepEqual(await send(`${instance}/approve`, ""), [409, "wrong_state"]);
});

test("without [auth], the caller is the local agent and nothing more", async (t) => {
  const workspace = new Workspace(t);
  const server = await serve(workspace, host.bindings, REFUND);
  const { instance } = await awaitingApproval(await connect(workspace, "modern", server), "A1");
  assert.equal((await server.send(`/instances/${instance}/approve`, { body: {} })).status, 403);
  assert.equal((await post(server, INITIALIZE, { origin: "https://other.test" })).status, 403);
  assert.equal((await post(server, INITIALIZE, { host: "other.test" })).status, 403);
  assert.equal((await server.send("/.well-known/oauth-protected-resource")).status, 404);
  assert.match(
    await workspace.output("instances", "--store", workspace.store),
    /Requested.*local|local.*Requested/,
  );
});

test("each caller has an allowance of requests, and strangers have theirs", async (t) => {
  const workspace = new Workspace(t);
  const server = await serve(workspace, `[http]\nrequests_per_minute = 1\n${AUTH}${host.bindings}`, REFUND);
  const ask = (token) => server.send("/metrics", { token });
  for (const [token, first] of [
    ["wrong", 401],
    [TOKENS.annsAgent, 200],
    [TOKENS.ann, 200],
    [TOKENS.bobsAgent, 200],
  ]) {
    assert.equal((await ask(token)).status, first);
    const { status, headers } = await ask(token);
    assert.equal(status, 429);
    assert.ok(headers["retry-after"] >= 1 && headers["retry-after"] <= 61);
  }
  assert.equal((await post(server, INITIALIZE)).status, 429);
  assert.equal((await server.send("/healthz", { headers: { host: "balancer.test" } })).text, "ok\n");
});

test("open instances are capped for each caller, and steps are counted", async (t) => {
  const workspace = new Workspace(t);
  const server = await serve(workspace, `[http]\nmax_open_instances = 3\n${AUTH}${host.bindings}`, REFUND);
  const ann = await connect(workspace, "modern", { url: server.url, token: TOKENS.annsAgent });
  const bob = await connect(workspace, "modern", { url: server.url, token: TOKENS.bobsAgent });
  const start = (agent, order_id) => agent.call("refund_start", { order_id });
  const first = await start(ann, "first");
  await start(ann, "second");
  const crowd = await Promise.all(Array.from({ length: 12 }, (_, index) => start(ann, `crowd-${index}`)));
  assert.deepEqual(crowd.map((result) => result.code ?? "ok").sort(), [...Array(11).fill("busy"), "ok"]);
  assert.equal((await start(ann, "first")).existing, true);
  assert.equal((await start(bob, "bob's")).outcome, "ok");
  await ann.step(first, "refund_request", { amount: 81, reason: "Damaged" });
  await ann.step(first, "refund_close");
  assert.equal((await start(ann, "after closing")).outcome, "ok");
  await server.send(`/instances/${first.instance}/made_up`, { token: TOKENS.manager, body: {} });

  assert.equal((await server.send("/metrics")).status, 401);
  const { text } = await server.send("/metrics", { token: TOKENS.prometheus });
  assert.deepEqual(text.match(/^vsm_(steps|refusals)_.*/gm).sort(), [
    'vsm_refusals_total{machine="Refund",transition="",code="unknown_call"} 1',
    'vsm_refusals_total{machine="Refund",transition="request",code="guard"} 1',
    'vsm_refusals_total{machine="Refund",transition="start",code="busy"} 11',
    'vsm_steps_total{machine="Refund",transition="",outcome="refused"} 1',
    'vsm_steps_total{machine="Refund",transition="close",outcome="ok"} 1',
    'vsm_steps_total{machine="Refund",transition="request",outcome="refused"} 1',
    'vsm_steps_total{machine="Refund",transition="start",outcome="ok"} 5',
    'vsm_steps_total{machine="Refund",transition="start",outcome="refused"} 11',
  ]);
  assert.match(text, /^vsm_http_responses_total\{status="401"\} 1$/m);
});

test("a server that is told to stop finishes the effect under way, and answers its caller", async (t) => {
  const workspace = new Workspace(t);
  const payment = Promise.withResolvers();
  const host = await mock(workspace, {
    find_order: ({ id }) => ({ id, paid: 80 }),
    send_refund: () => payment.promise,
  });
  const server = await serve(workspace, host.bindings, REFUND, "--log-level", "info");
  const agent = await connect(workspace, "modern", server, answering({ confirm: true }));
  const started = await agent.call("refund_start", { order_id: "A1" });
  const paying = agent.step(
    await agent.step(started, "refund_request", { amount: 5, reason: "Damaged" }),
    "refund_pay",
  );
  await eventually(() => callsOf(host, "send_refund").length);
  const stopping = server.stop();
  await eventually(() => server.log().includes("stopping"));
  assert.equal((await server.send("/healthz")).status, 503);
  payment.resolve("R-9");
  assert.equal((await paying).reply, "R-9");
  assert.equal(await stopping, 0);
});
