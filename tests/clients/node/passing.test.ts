// What a server says besides its results: progress, logs, questions, resources and prompts, through a gate.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ERAS } from "./support/bare.ts";
import { importAll, listening, type Peer, peer } from "./support/peers.ts";
import { AUTH, serve, TOKENS } from "./support/server.ts";
import { eventually, PATIENCE, VSM, Workspace } from "./support/workspace.ts";

type Era = (typeof ERAS)[number];
type Gate = string | { url: string; token?: string };

const ROOTS = { roots: [{ uri: "file:///work" }] };
const HELLO = { role: "assistant", model: "m", content: { type: "text", text: "Hello." } } as const;
const YES = { action: "accept", content: { confirm: true } } as const;

function talkative(era: Era = "legacy", scheme = "memo"): string[] {
  return [process.execPath, peer("talkative"), era, "stdio", scheme];
}

/** A client that can answer everything, and keeps all that it is told. `gate` is a machine or an address. */
async function connect(workspace: Workspace, gate: Gate, era: Era = "legacy") {
  const mode = era === "modern" ? { pin: "2026-07-28" } : "legacy";
  const client = new Client(
    { name: "test", version: "1" },
    {
      capabilities: { elicitation: { form: {} }, sampling: {}, roots: {} },
      versionNegotiation: { mode, probe: { timeoutMs: PATIENCE } },
    },
  );
  const [asked, logged, progress, changed]: unknown[][] = [[], [], [], []];
  const person = { answer: async (_message: string): Promise<object> => YES };
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    asked.push(params.message);
    return (await person.answer(params.message)) as typeof YES;
  });
  client.setRequestHandler("sampling/createMessage", () => HELLO);
  client.setRequestHandler("roots/list", () => ROOTS);
  client.setNotificationHandler("notifications/message", ({ params }) => void logged.push(params.data));
  client.setNotificationHandler(
    "notifications/resources/updated",
    ({ params }) => void changed.push(params.uri),
  );
  client.setNotificationHandler("notifications/resources/list_changed", () => void changed.push("list"));
  const headers = typeof gate !== "string" && gate.token ? { authorization: `Bearer ${gate.token}` } : {};
  const transport =
    typeof gate === "string"
      ? new StdioClientTransport({
          command: VSM,
          args: ["serve", "--gate", "--store", workspace.store, gate],
          env: workspace.environment,
          stderr: "ignore",
        })
      : new StreamableHTTPClientTransport(new URL(gate.url), { requestInit: { headers } });
  await client.connect(transport, { timeout: PATIENCE });
  workspace.after(() => client.close());
  if (era === "legacy") await client.setLoggingLevel("info");
  const _meta = era === "modern" ? { "io.modelcontextprotocol/logLevel": "info" } : {};
  const say = async (name: string, act = "", tag = "", signal?: AbortSignal) => {
    const onprogress = (note: object) => progress.push(note);
    const options = { timeout: PATIENCE, signal, ...(act === "talk" && { onprogress }) };
    const { content, isError } = await client.callTool({ name, arguments: { act, tag }, _meta }, options);
    const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
    return isError ? `refused: ${text}` : text;
  };
  const hears = (name: string, words: string) => eventually(async () => (await say(name)).includes(words));
  return { client, say, hears, person, asked, logged, progress, changed };
}

const MARKED = "The server `crm` asks this, not vsm:\nPay for account 7?";
const TALK = [10, 20].map((progress) => ({ progress, total: 20, message: `account ${progress}` }));

for (const [index, [clientEra, serverEra]] of ERAS.flatMap((one) =>
  ERAS.map((other) => [one, other]),
).entries()) {
  for (const isServedOverHttp of [false, true]) {
    // Each era of server meets each transport, and so does each era of client.
    const isRemote = isServedOverHttp === index < 2;
    const over = (isHttp: boolean) => (isHttp ? "HTTP" : "stdio");
    test(`a ${clientEra} client over ${over(isServedOverHttp)}, a ${serverEra} server over ${over(isRemote)}`, async (t) => {
      const workspace = new Workspace(t);
      const crm: Peer = isRemote
        ? await listening(workspace, peer("talkative"), serverEra, "http", "memo")
        : talkative(serverEra);
      const { machine, config } = await importAll(workspace, { crm });
      const gate = isServedOverHttp ? await serve(workspace, config, machine, "--gate") : machine;
      const { client, say, hears, asked, logged, progress, changed } = await connect(
        workspace,
        gate,
        clientEra,
      );

      for (const tool of ["crm_look", "crm_do"]) {
        assert.equal(await say(tool, "talk", tool), "said");
        await eventually(() => logged.length);
        assert.deepEqual([progress.splice(0), logged.splice(0)], [TALK, [`error ${tool}`]]);
        assert.deepEqual(JSON.parse(await say(tool, "ask confirm model roots")), [YES, HELLO, ROOTS]);
        assert.deepEqual(asked.splice(0), [MARKED]);

        const cancelling = new AbortController();
        const cancelled = assert.rejects(say(tool, "wait", tool, cancelling.signal));
        await hears("crm_peek", `began ${tool}`);
        cancelling.abort();
        await Promise.all([cancelled, hears("crm_peek", `began ${tool}, cancelled`)]);
      }

      const uri = "memo://public";
      const stream = clientEra === "modern" && (await client.listen({ resourceSubscriptions: [uri] }));
      if (!stream) await client.subscribeResource({ uri });
      await eventually(async () => (await say("crm_peek", "touch")) && changed.includes(uri));
      await (stream ? stream.close() : client.unsubscribeResource({ uri }));
      await eventually(async () => (await say("crm_peek", "touch")) === "0");
    });
  }
}

const NOTED = `var private: Bool = false;
rule note_private on crm::look then { private = true; };
rule no_leak on mail::do require !private else "Private data has been read.";`;

for (const era of ERAS) {
  test(`${era}: a read is noted before any of the server's words reach the client`, async (t) => {
    const workspace = new Workspace(t);
    const { machine } = await importAll(workspace, { crm: talkative(era), mail: talkative() }, NOTED);
    const { say, person, asked, logged, progress } = await connect(workspace, machine, era);
    let noted = "";
    person.answer = async () => {
      const [instance] = /i_\w+/.exec(await workspace.output("instances", "--store", workspace.store)) ?? [
        "",
      ];
      noted = await workspace.output("log", instance, "--store", workspace.store);
      return YES;
    };
    assert.deepEqual(JSON.parse(await say("crm_look", "ask confirm")), [YES]);
    assert.deepEqual(asked, [MARKED]);
    assert.match(noted, /crm_look/);
    assert.equal(await say("mail_do"), "refused: Private data has been read.");
    assert.equal(await say("crm_look", "talk", "held"), "said");
    assert.deepEqual([progress, logged], [[{ progress: 1 }, { progress: 2 }], ["error held"]]);
  });

  test(`${era}: a yes to the server is no yes to vsm`, async (t) => {
    const workspace = new Workspace(t);
    const rules = `rule ask_first on crm::do confirm "Go on?";`;
    const { machine } = await importAll(workspace, { crm: talkative() }, rules);
    const { say, person, asked } = await connect(workspace, machine, era);
    assert.deepEqual(JSON.parse(await say("crm_do", "ask confirm")), [YES]);
    person.answer = async (message) => (message === MARKED ? YES : { action: "decline" });
    assert.match(await say("crm_do", "ask confirm"), /^refused: the person said no/);
    assert.deepEqual(asked, ["Go on?", MARKED, "Go on?"]);
  });
}

test("a step that keeps the answer back passes none of the server's words", async (t) => {
  const workspace = new Workspace(t);
  const rules = `transition check(act: Text, tag: Text): Open {
    reply crm::look(Some(act), Some(tag)).structured == crm::look(Some(act), Some(tag)).content;
  }`;
  const { machine } = await importAll(workspace, { crm: talkative() }, rules);
  const { say, asked, logged, progress } = await connect(workspace, machine);
  assert.deepEqual([await say("check", "talk"), await say("check", "ask confirm")], ["false", "false"]);
  assert.deepEqual(progress, [{ progress: 1 }, { progress: 2 }]);
  // A later message may still be about that call.
  assert.equal(await say("crm_peek", "talk"), "said");
  assert.deepEqual([asked, logged], [[], []]);
});

test("callers who share a session get none of each other's logs or questions", async (t) => {
  const workspace = new Workspace(t);
  const { machine, config } = await importAll(workspace, { crm: talkative() });
  const shared = config.replace("[mcp.crm]", "[mcp.crm]\nshared = true");
  const { url } = await serve(workspace, shared + AUTH, machine, "--gate");
  const ann = await connect(workspace, { url, token: TOKENS.annsAgent });
  const bob = await connect(workspace, { url, token: TOKENS.bobsAgent });
  const waiting = bob.say("crm_look", "wait", "bob");
  await bob.hears("crm_peek", "began bob");
  assert.equal(await ann.say("crm_look", "talk"), "said");
  assert.deepEqual(JSON.parse(await ann.say("crm_look", "ask confirm")), [{ error: true }]);
  await bob.say("crm_peek", "release");
  await waiting;
  assert.deepEqual(JSON.parse(await ann.say("crm_look", "ask confirm roots")), [YES, { error: true }]);
  assert.deepEqual([ann.progress, ann.asked], [TALK, [MARKED]]);
  assert.deepEqual([bob.progress, bob.asked, bob.logged, ann.logged], [[], [], [], []]);
});

test("a remote caller's roots reach a program on this computer only if its stanza says so", async (t) => {
  const workspace = new Workspace(t);
  const { machine, config } = await importAll(workspace, { crm: talkative(), mail: talkative() });
  const allowed = config.replace("[mcp.mail]", "[mcp.mail]\nroots = true");
  const { url } = await serve(workspace, allowed + AUTH, machine, "--gate");
  const { say } = await connect(workspace, { url, token: TOKENS.annsAgent });
  assert.deepEqual(JSON.parse(await say("crm_look", "ask roots")), [{ error: true }]);
  assert.deepEqual(JSON.parse(await say("mail_look", "ask roots")), [ROOTS]);
});

test("calls run side by side unless one reads what another writes", async (t) => {
  const workspace = new Workspace(t);
  const { machine } = await importAll(workspace, { crm: talkative(), mail: talkative() }, NOTED);
  const { say, hears } = await connect(workspace, machine);
  const calls = ["crm_do", "crm_do", "crm_look", "crm_look"].map((tool, tag) => say(tool, "wait", `${tag}`));
  for (const tag of calls.keys()) await hears("crm_peek", `began ${tag}`);
  const sending = say("mail_do");
  await say("crm_peek", "release");
  assert.deepEqual(await Promise.all(calls), ["ended 0", "ended 1", "ended 2", "ended 3"]);
  assert.equal(await sending, "refused: Private data has been read.");
});

const COUNTED = `var count: 0..=2 = 0;
rule at_most_two on crm::{look, do} require count < 2 else "That is enough." then { count += 1; };`;

test("reads sent at once keep to a limit at the server too", async (t) => {
  const workspace = new Workspace(t);
  const { machine } = await importAll(workspace, { crm: talkative() }, COUNTED);
  const { say, progress } = await connect(workspace, machine);
  const said = await Promise.all(["a", "b", "c", "d"].map((tag) => say("crm_look", "talk", tag)));
  assert.deepEqual(said.sort(), [...Array(2).fill("refused: That is enough."), "said", "said"]);
  assert.equal(progress.length, 4);
});

test("a cancelled effect that a limit counts is seen through, and its repeat gets the result", async (t) => {
  const workspace = new Workspace(t);
  const { machine } = await importAll(workspace, { crm: talkative() }, COUNTED);
  const { say, hears } = await connect(workspace, machine);
  const cancelling = new AbortController();
  const cancelled = assert.rejects(say("crm_do", "wait", "once", cancelling.signal));
  await hears("crm_peek", "began once");
  cancelling.abort();
  await cancelled;
  await say("crm_peek", "release");
  await eventually(async () => (await say("crm_do", "wait", "once")) === "ended once");
  assert.deepEqual([await say("crm_do"), await say("crm_do")], ["began once", "refused: That is enough."]);
});

test("a rejection does not undo a step whose question the client has read", async (t) => {
  const workspace = new Workspace(t);
  const { machine, config } = await importAll(workspace, { crm: talkative() }, COUNTED);
  workspace.write("vsm.toml", config.replace(/^rejected = .*/m, 'rejected = "all"'));
  const { say } = await connect(workspace, machine);
  assert.match(await say("crm_do", "ask roots", "fail"), /^refused: `crm::do` failed/);
  assert.match(await say("crm_do", "ask confirm", "fail"), /^refused: .*in doubt/);
});

test("the time that a person takes does not count towards the time-out", async (t) => {
  const workspace = new Workspace(t);
  const { machine, config } = await importAll(workspace, { crm: talkative() });
  const impatient = '[host."crm::do"]\nmcp = "crm"\ntimeout = 1\n';
  workspace.write("vsm.toml", `${config}\n${impatient}`);
  const { say, person } = await connect(workspace, machine);
  await say("crm_peek");
  person.answer = () => new Promise((resolve) => setTimeout(resolve, 3200, YES));
  assert.deepEqual(JSON.parse(await say("crm_do", "ask confirm")), [YES]);
});

test("resources and prompts go to their own server, and a rule governs a read", async (t) => {
  const workspace = new Workspace(t);
  const rules = `rule public_only on crm::read_resource
    require !uri.ends_with("private") else "That one is private.";`;
  const servers = { crm: talkative(), mail: talkative("modern", "mail") };
  const { machine } = await importAll(workspace, servers, rules);
  const { client, say, changed } = await connect(workspace, machine);
  const names = (items: { name: string }[]) => items.map(({ name }) => name);
  assert.equal((await client.listTools()).tools.length, 6);
  assert.deepEqual(
    (await client.listResources()).resources.map(({ uri }) => uri),
    ["memo://public", "memo://private", "mail://public", "mail://private"],
  );
  assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 2);
  for (const [uri, text] of [
    ["memo://notes/1", "memo text"],
    ["mail://private", "mail text"],
  ]) {
    assert.deepEqual((await client.readResource({ uri })).contents, [{ uri, text }]);
  }
  const read = (uri: string) => client.readResource({ uri });
  await assert.rejects(read("memo://private"), {
    message: /That one is private/,
    data: { "vsm/code": "guard", "vsm/rule": "public_only" },
  });
  await assert.rejects(read("memo://missing"), { message: /Gone/, data: { uri: "memo://missing" } });
  for (const uri of ["memo://notes/../private/.", "memo://notes/%2e%2E/x", "memo://notes/.\t./x"]) {
    await assert.rejects(read(uri), /could lead elsewhere/);
  }
  await assert.rejects(read("other://public"), /no resource/);
  assert.equal(await say("crm_peek"), "read memo://notes/1, read memo://missing");

  assert.deepEqual(names((await client.listPrompts()).prompts), ["crm_greet", "mail_greet"]);
  const { messages } = await client.getPrompt({ name: "mail_greet", arguments: { whom: "Ann" } });
  assert.deepEqual(messages[0].content, { type: "text", text: "mail greet Ann" });
  await assert.rejects(client.getPrompt({ name: "greet" }), /no prompt/);
  const argument = { name: "whom", value: "" };
  for (const [ref, expected] of [
    [{ type: "ref/prompt", name: "crm_greet" }, "memo greet"],
    [{ type: "ref/resource", uri: "mail://notes/{id}" }, "mail mail://notes/{id}"],
  ] as const) {
    assert.deepEqual((await client.complete({ ref, argument })).completion.values, [expected]);
  }
  await say("crm_peek", "touch");
  await eventually(() => changed.includes("list"));
});

test("a machine that offers no resources has none", async (t) => {
  const workspace = new Workspace(t);
  await importAll(workspace, { crm: talkative() });
  const text = 'machine Office; use "crm_tools.vsm" as crm; state Open; start -> Open; offer crm::look;';
  const { client } = await connect(workspace, workspace.write("office.vsm", text));
  assert.deepEqual(Object.keys(client.getServerCapabilities() ?? {}).sort(), ["logging", "tools"]);
  await assert.rejects(client.request({ method: "resources/read", params: { uri: "memo://public" } }));
});
