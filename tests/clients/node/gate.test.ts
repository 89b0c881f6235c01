// `vsm serve --gate`: the tools, the results, and whose instance a call works on.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { answering, connect, type Person } from "./support/agent.ts";
import { bare, ERAS, gate } from "./support/bare.ts";
import { AUTH, mock, serve, TOKENS } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const TILL = `machine Till;
role manager;
struct Total { count: 0..=3 }
effect ring(sum: 0.00..=9.00) -> Text;
var count: 0..=3;
state Open;
start(first: 0..=3 = 0) -> Open { count = first; }
/// Count one more.
transition add: Open { require count < 3 else "It is full."; count += 1; reply count; }
transition total: Open { reply Total { count }; }
transition pay(sum: 0.00..=9.00): Open { confirm "Pay {sum}?"; let receipt = run ring(sum); reply receipt; }
transition echo(number: Int): Open { reply number; }
transition reset: Open by manager { count = 0; }
transition tick: Open after 1000d;
transition wave: Open;
`;

async function till(workspace: Workspace, text = TILL, ring: () => unknown = () => "R-1") {
  const host = await mock(workspace, { ring });
  workspace.write("vsm.toml", host.bindings);
  return { machine: workspace.write("till.vsm", text), host };
}

for (const era of ERAS) {
  test(`${era}: tools and results are bare, and a confirmation still goes to the person`, async (t) => {
    const workspace = new Workspace(t);
    const { machine, host } = await till(workspace);
    const person = answering({ confirm: false }, { confirm: true }, { confirm: true });
    const agent = await gate(workspace, [machine], { era, person });
    assert.deepEqual(
      agent.tools.map(({ name, inputSchema }) => [name, ...Object.keys(inputSchema.properties ?? {})]),
      [["add"], ["total"], ["pay", "sum"], ["echo", "number"], ["wave"]],
    );
    assert.equal(agent.tools[0].description, "Count one more.");
    assert.deepEqual(
      agent.tools.map((tool) => tool.annotations?.readOnlyHint),
      [false, true, false, true, true],
    );

    const said = [];
    for (const tool of ["add", "add", "add", "add", "total", "wave"]) said.push(await agent.say(tool));
    assert.deepEqual(said, ["1", "2", "3", "refused: It is full.", '{"count":3}', "ok"]);
    assert.deepEqual((await agent.call("total")).structuredContent, { count: 3 });
    assert.equal((await agent.call("add"))._meta?.["vsm/code"], "guard");
    assert.equal(await agent.say("echo", { number: 7 }), "7");
    assert.match(await agent.say("add", { instance: "x" }), /^refused: .*unknown field/);
    for (const hidden of ["reset", "tick", "vsm_status", "till_add"]) {
      await assert.rejects(agent.call(hidden), /no tool/);
    }

    assert.match(await agent.say("pay", { sum: 2.5 }), /^refused: the person said no/);
    assert.equal(host.calls.length, 0);
    // With no revision, the same call again is a new call.
    assert.deepEqual(
      [await agent.say("pay", { sum: 2.5 }), await agent.say("pay", { sum: 2.5 })],
      ["R-1", "R-1"],
    );
    assert.equal(host.calls.length, 2);
  });

  test(`${era}: other calls go on while the person is asked, and a yes holds while its terms do`, async (t) => {
    const workspace = new Workspace(t);
    const guarded = TILL.replace(
      'confirm "Pay {sum}?";',
      'require count < 3; confirm "Pay {sum} for {count}?";',
    );
    const { machine, host } = await till(workspace, guarded);
    const [asked, meanwhile]: string[][] = [[], ["total", "add", "total", "add"]];
    const person: Person = async ({ message }) => {
      asked.push(message);
      await agent.call(meanwhile.shift() ?? assert.fail(message));
      return { action: "accept", content: { confirm: true } };
    };
    const agent = await gate(workspace, [machine], { era, person });
    assert.deepEqual(
      [await agent.say("pay", { sum: 1 }), await agent.say("pay", { sum: 2 })],
      ["R-1", "R-1"],
    );
    await agent.call("add");
    assert.match(await agent.say("pay", { sum: 3 }), /^refused: .*count < 3/);
    assert.deepEqual(asked, ["Pay 1.00 for 0?", "Pay 2.00 for 0?", "Pay 2.00 for 1?", "Pay 3.00 for 2?"]);
    assert.equal(host.calls.length, 2);
  });

  test(`${era}: a call that is agreed to both in its form and elsewhere is made once`, async (t) => {
    const workspace = new Workspace(t);
    const { machine, host } = await till(workspace);
    const ordinary = await connect(workspace, "legacy", { args: [machine] });
    const flags = [machine, "--instance", (await ordinary.call("till_start")).instance];
    const unasked = await (await gate(workspace, flags)).say("pay", { sum: 1 });
    const [question] = /q_\w+/.exec(unasked) ?? assert.fail(unasked);
    const person: Person = async () => {
      await workspace.output("answer", question, "--yes", "--store", workspace.store);
      return { action: "accept", content: { confirm: true } };
    };
    assert.equal(await (await gate(workspace, flags, { era, person })).say("pay", { sum: 1 }), "R-1");
    assert.equal(host.calls.length, 1);
  });
}

test("a yes that is sent again, at once or later and to any replica, pays once", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace, TILL, () => sleep(100, "R-1"));
  const start = async () => (await serve(workspace, host.bindings + AUTH, machine, "--gate")).url;
  const pay = async (url: string, round = {}) => {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
    };
    const params = { name: "pay", arguments: { sum: 1 }, _meta, ...round };
    const response = await fetch(url, {
      method: "POST",
      headers: {
        authorization: `Bearer ${TOKENS.annsAgent}`,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "pay",
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
    });
    return JSON.parse(/\{.*/.exec(await response.text())?.[0] ?? "").result;
  };
  const urls = [await start(), await start()];
  const { requestState } = await pay(urls[0]);
  for (const part of requestState.split("."))
    assert.doesNotMatch(Buffer.from(part, "base64url").toString(), /"ticket"/);
  const yes = { requestState, inputResponses: { confirm: { action: "accept", content: { confirm: true } } } };
  const results = await Promise.all([...urls, ...urls].map((url) => pay(url, yes)));
  results.push(await pay(await start(), yes));
  const [paid, ...repeats] = results.map((result) => result.content[0].text).sort();
  assert.deepEqual([paid, host.calls.length], ["R-1", 1]);
  for (const repeat of repeats) assert.match(repeat, /may have taken effect/);
});

test("the instances that past processes left can be pruned, but none with a key or a timer", async (t) => {
  const workspace = new Workspace(t);
  const plain = "machine Desk; state A; start -> A; transition wave: A;";
  const keyed = plain.replace("start -> A;", "#[key] var desk: Text; start -> A { desk = caller(); }");
  for (const [index, text] of [plain, keyed, `${plain} transition tick: A after 1000d;`].entries()) {
    await gate(workspace, [workspace.write("desk.vsm", text), "--project", `p${index}`]);
  }
  const pruned = async (...flags: string[]) => {
    const listed = await workspace.output("prune", "--machine", "Desk", "--store", workspace.store, ...flags);
    return listed.match(/pruned/g)?.length ?? 0;
  };
  assert.deepEqual([await pruned("--older-than", "0s"), await pruned("--unfinished")], [0, 0]);
  const all = ["--older-than", "0s", "--unfinished"];
  assert.deepEqual(
    [await pruned(...all, "--dry-run"), await pruned(...all), await pruned(...all)],
    [1, 1, 0],
  );
});

const METERED = TILL.replace('confirm "Pay {sum}?";', 'require count < 3 else "It is full."; count += 1;');

test("calls sent at once take turns, also across replicas, and keep to the limit", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace, METERED, () => sleep(100, "R-1"));
  const replica = async () => {
    const { url } = await serve(workspace, host.bindings + AUTH, machine, "--gate");
    return bare(workspace, { url, token: TOKENS.annsAgent }, { era: "modern" });
  };
  const agents = [await replica(), await replica()];
  const said = await Promise.all([0, 1, 0, 1, 0, 1].map((index, sum) => agents[index].say("pay", { sum })));
  assert.deepEqual(said.sort(), [...Array(3).fill("R-1"), ...Array(3).fill("refused: It is full.")]);
  assert.equal(host.calls.length, 3);
});

test("a call that is cancelled while it waits is never made", async (t) => {
  const workspace = new Workspace(t);
  const receipt = Promise.withResolvers();
  const { machine, host } = await till(workspace, METERED, () => receipt.promise);
  const agent = await gate(workspace, [machine]);
  const first = agent.say("pay", { sum: 1 });
  await eventually(() => host.calls.length);
  await assert.rejects(agent.call("pay", { sum: 2 }, AbortSignal.timeout(200)));
  // The answer shows that the server has read the cancellation.
  await assert.rejects(agent.call("missing"), /no tool/);
  receipt.resolve("R-1");
  assert.deepEqual([await first, await agent.say("total")], ["R-1", '{"count":1}']);
});

test("a person's step asks them, the clock can be fixed, and the earlier client is served too", async (t) => {
  const workspace = new Workspace(t);
  const text = "machine Desk; state A; start -> A; transition sign(name: Text): A by user { reply now(); }";
  const flags = [workspace.write("desk.vsm", text), "--clock", "2026-01-31T09:00:00Z"];
  const agent = await gate(workspace, flags, { person: answering({ name: "Ann" }) });
  assert.deepEqual(agent.tools[0].inputSchema.properties, {});
  assert.match(await agent.say("sign", { name: "Eve" }), /^refused: .*the person is asked/);
  assert.equal(await agent.say("sign"), "2026-01-31T09:00:00Z");
  assert.deepEqual((await connect(workspace, "v1", { args: [...flags, "--gate"] })).tools, ["sign"]);
});

test("a client that cannot ask is told how the person can answer", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace);
  const agent = await gate(workspace, [machine]);
  const [, question] = /^refused: [\s\S]*`vsm answer (\S+)`/.exec(await agent.say("pay", { sum: 1 })) ?? [];
  assert.equal(host.calls.length, 0);
  await workspace.output("answer", question, "--yes", "--store", workspace.store);
  await agent.call("add");
  assert.equal(await agent.say("pay", { sum: 1 }), "R-1");
  assert.match(await agent.say("pay", { sum: 1 }), /^refused: a person must answer/);
  assert.equal(host.calls.length, 1);
});

test("each process of a `#[per_session]` machine has a new instance, unless one is named", async (t) => {
  const workspace = new Workspace(t);
  const { machine } = await till(workspace, `#[per_session] ${TILL}`);
  const ordinary = await connect(workspace, "legacy", { args: [machine] });
  const { instance } = await ordinary.call("till_start", { first: 1 });
  const said = [];
  for (const flags of [[], [], ["--instance", instance], ["--instance", instance]]) {
    said.push(await (await gate(workspace, [machine, ...flags])).say("add"));
  }
  assert.deepEqual(said, ["1", "1", "2", "3"]);
});

test("with a key, a new process goes on with the same instance", async (t) => {
  const workspace = new Workspace(t);
  const keyed = TILL.replace("state Open;", "#[key] var desk: Text; state Open;");
  const { machine } = await till(
    workspace,
    keyed.replace("count = first;", "count = first; desk = caller();"),
  );
  const add = async () => (await gate(workspace, [machine])).say("add");
  assert.deepEqual([await add(), await add()], ["1", "2"]);
});

test("a rejection that is caught does not pass for success", async (t) => {
  const workspace = new Workspace(t);
  const text = `machine Bell; effect ring(); state A; start -> A;
    transition press: A { run ring() catch error { goto self; }; }`;
  workspace.write("vsm.toml", '[host.ring]\ncommand = ["sh", "-c", "echo It is broken. >&2; exit 65"]');
  const agent = await gate(workspace, [workspace.write("bell.vsm", text)]);
  assert.equal(await agent.say("press"), "refused: It is broken.");
});

test("over HTTP each caller has one instance, across connections and restarts", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace);
  const start = () => serve(workspace, host.bindings + AUTH, machine, "--gate");
  const add = async (url: string, token: string, era: "legacy" | "modern") =>
    (await bare(workspace, { url, token }, { era })).say("add");
  const [first, replica] = [await start(), await start()];
  const racing = [add(first.url, TOKENS.annsAgent, "legacy"), add(replica.url, TOKENS.annsAgent, "modern")];
  assert.deepEqual((await Promise.all(racing)).sort(), ["1", "2"]);
  assert.equal(await add(first.url, TOKENS.bobsAgent, "modern"), "1");
  await first.stop();
  assert.equal(await add((await start()).url, TOKENS.annsAgent, "modern"), "3");
});

test("an instance moves to edited rules, and is not served until it has", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace);
  const start = async () => {
    const { url } = await serve(workspace, host.bindings + AUTH, machine, "--gate");
    return bare(workspace, { url, token: TOKENS.annsAgent });
  };
  assert.equal(await (await start()).say("add"), "1");
  const stricter = TILL.replace("count < 3", "count < 1");
  workspace.write("till.vsm", stricter);
  assert.equal(await (await start()).say("add"), "refused: It is full.");
  workspace.write("till.vsm", stricter.replaceAll(/\bcount\b/g, "tally"));
  const agent = await start();
  assert.match(await agent.say("add"), /^refused: .*has been edited.*vsm migrate/);
  await workspace.output("migrate", machine, "--rename", "count=tally", "--store", workspace.store);
  assert.equal(await agent.say("add"), "refused: It is full.");
});

test("a named instance stays its owner's", async (t) => {
  const workspace = new Workspace(t);
  const { machine, host } = await till(workspace);
  const ordinary = await serve(workspace, host.bindings + AUTH, machine);
  const ann = await connect(workspace, "modern", { url: ordinary.url, token: TOKENS.annsAgent });
  const flags = [machine, "--gate", "--instance", (await ann.call("till_start", { first: 1 })).instance];
  const { url } = await serve(workspace, host.bindings + AUTH, ...flags);
  const add = async (token: string) => (await bare(workspace, { url, token })).say("add");
  assert.equal(await add(TOKENS.bobsAgent), "refused: this caller has no instance here");
  assert.equal(await add(TOKENS.annsAgent), "2");
  assert.match(
    (await workspace.run("serve", ...flags, "--store", workspace.store)).stderr,
    /belongs to `ann`/,
  );
});

test("what cannot be a gate is refused before anything is served", async (t) => {
  const workspace = new Workspace(t);
  const { machine } = await till(workspace, TILL.replace("first: 0..=3 = 0", "first: 0..=3"));
  const other = workspace.write("other.vsm", "machine Other; state A; start -> A; transition t: A;");
  const refuses = async (status: number, message: RegExp, ...args: string[]) => {
    const finished = await workspace.run("serve", "--store", workspace.store, ...args);
    assert.match(finished.stderr, message);
    assert.equal(finished.status, status);
  };
  await refuses(1, /`start` needs `first`[\s\S]*--instance/, machine, "--gate");
  await refuses(1, /a gate is one machine/, machine, other, "--gate");
  await refuses(1, /no instance `nothing` of `Till`/, machine, "--gate", "--instance", "nothing");
  await refuses(2, /--gate/, machine, "--instance", "nothing");
});
