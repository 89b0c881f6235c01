// `vsm import` on the official servers and an awkward one, which must look and answer the same through the gate.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { bare, gate } from "./support/bare.ts";
import { official } from "./support/official.ts";
import { AUTH, serve, TOKENS } from "./support/server.ts";
import { ROOT, Workspace } from "./support/workspace.ts";

/** Imports the server, and connects both through the gate and directly. */
async function imported(workspace: Workspace, command: string[], ...flags: string[]) {
  await workspace.output("import", "--out", "gate", ...flags, "--", ...command);
  await workspace.output("check", "gate", "--deny-warnings");
  await workspace.output("fmt", "--check", "gate");
  const [gated, direct] = await Promise.all([gate(workspace, ["gate"]), bare(workspace, command)]);
  const shapes = (tools: typeof direct.tools) =>
    tools.map(({ name, title, description, inputSchema, annotations }) => ({
      name,
      title,
      description,
      inputSchema,
      annotations,
    }));
  // The everything server lists these only to a client that can answer their questions.
  const asking = /^(get-roots-list|trigger-.*(elicitation|sampling))/;
  assert.deepEqual(shapes(gated.tools.filter(({ name }) => !asking.test(name))), shapes(direct.tools));
  const agree = async (tool: string, args = {}) => {
    const [through, straight] = [await gated.call(tool, args), await direct.call(tool, args)];
    assert.ok(!through.isError, JSON.stringify(through));
    assert.deepEqual(
      [through.content, through.structuredContent],
      [straight.content, straight.structuredContent],
    );
  };
  return { gated, direct, agree };
}

test("filesystem", async (t) => {
  const workspace = new Workspace(t);
  const path = workspace.write("files/a.txt", "one\ntwo\n");
  const { gated, direct, agree } = await imported(workspace, [...official("filesystem"), "files"]);
  const content = `{"é": 1.50}\r\n${"long ".repeat(50_000)}`;
  await agree("read_text_file", { path, head: 1 });
  await agree("edit_file", { path, edits: [{ oldText: "one", newText: "1" }], dryRun: true });
  await agree("write_file", { path, content });
  await agree("read_text_file", { path });
  await agree("list_directory_with_sizes", { path: ".", sortBy: "size" });
  await agree("directory_tree", { path: "." });
  assert.match(await gated.say("move_file", { source: "missing", destination: "b" }), /^refused: .*ENOENT/);
  const missing = { path: "missing.txt" };
  assert.deepEqual(await gated.say("read_text_file", missing), await direct.say("read_text_file", missing));
  await gated.call("move_file", { source: path, destination: "b.txt" });
  assert.equal(readFileSync(join(workspace.folder, "files/b.txt"), "utf8"), content);
});

test("memory", async (t) => {
  const workspace = new Workspace(t);
  workspace.environment.MEMORY_FILE_PATH = join(workspace.folder, "direct.jsonl");
  const own = `MEMORY_FILE_PATH=${join(workspace.folder, "gated.jsonl")}`;
  const { gated, direct, agree } = await imported(workspace, official("memory"), "--env", own);
  const entities = ["a", "b"].map((name) => ({ name, entityType: "letter", observations: ["small"] }));
  await agree("create_entities", { entities });
  await agree("create_relations", { relations: [{ from: "a", to: "b", relationType: "precedes" }] });
  const notes = ["one", "two", "three", "four", "five"];
  const note = (text: string) => ({ observations: [{ entityName: "a", contents: [text] }] });
  for (const text of notes) await gated.call("add_observations", note(text));
  const kept = JSON.parse(await gated.say("open_nodes", { names: ["a"] })).entities[0].observations.slice(1);
  assert.deepEqual([...kept].sort(), [...notes].sort());
  for (const text of kept) await direct.call("add_observations", note(text));
  await agree("delete_entities", { entityNames: ["b"] });
  await agree("search_nodes", { query: "small" });
  await agree("read_graph");
});

test("everything", async (t) => {
  const { gated, agree } = await imported(new Workspace(t), official("everything"));
  await agree("echo", { message: "42" });
  await agree("get-sum", { a: 2, b: 0.125 });
  await agree("get-sum", { a: Math.PI, b: 0.1 + 0.2 });
  await agree("get-tiny-image");
  await agree("get-resource-links");
  await agree("get-annotated-message", { messageType: "error", includeImage: true });
  await agree("get-structured-content", { location: "New York" });
  assert.match(await gated.say("get-resource-links", { count: 11 }), /^refused: .*Too big/);
});

const AWKWARD = [process.execPath, join(ROOT, "tests/clients/node/peers/awkward.ts")];

async function awkward(workspace: Workspace, edit = (machine: string) => machine) {
  const { status, stderr } = await workspace.run("import", "--out", "gate", "--", ...AWKWARD);
  assert.equal(status, 0, stderr);
  await workspace.output("check", "gate", "--deny-warnings");
  await workspace.output("fmt", "--check", "gate");
  workspace.write("gate/awkward.vsm", edit(readFileSync(join(workspace.folder, "gate/awkward.vsm"), "utf8")));
  return { stderr, gated: await gate(workspace, ["gate"]), direct: await bare(workspace, AWKWARD) };
}

test("awkward names and texts stay what they were", async (t) => {
  const { gated, direct, stderr } = await awkward(new Workspace(t));
  const said = (tools: typeof direct.tools) => tools.map(({ name, description }) => [name, description]);
  assert.equal(direct.tools.length, 11);
  assert.deepEqual(
    gated.tools.flatMap(({ title }) => title ?? []),
    ["Have a look"],
  );
  assert.deepEqual(said(gated.tools), said(direct.tools));
  assert.match(stderr, /empty name was left out of: files.読む/);
  for (const [index, { name, inputSchema }] of direct.tools.slice(0, 6).entries()) {
    const properties = Object.entries(inputSchema.properties ?? {}).filter(([name]) => name);
    const names = properties.map(([name]) => name);
    assert.deepEqual(Object.keys(gated.tools[index].inputSchema.properties ?? {}), names);
    const sample = (schema: unknown) => ((schema as { type: string }).type === "string" ? "é" : 7);
    const args = Object.fromEntries(properties.map(([name, schema]) => [name, sample(schema)]));
    const { params } = JSON.parse(await gated.say(name, args));
    assert.deepEqual([params.name, params.arguments], [name, args]);
  }
});

test("references, unions, nulls and other members reach the server as they were sent", async (t) => {
  const { gated, direct, stderr } = await awkward(new Workspace(t));
  const sent = async (tool: string, args: object) => JSON.parse(await gated.say(tool, args)).params.arguments;
  const order = {
    lines: [{ sku: "a", count: 2 }, { sku: "b" }],
    speed: "Next-Day",
    note: "soon",
    owner: "ann",
    must: 1,
    either: { sku: "c" },
    tree: { left: { left: {} } },
    labels: { gone: null, share: 0.1 + 0.2 },
    since: "2026-01-31T09:00:00+02:00",
  };
  assert.deepEqual(await sent("order", order), order);
  for (const sparse of [
    { must: null, owner: null, note: null },
    { must: 1 },
    { must: 1, colour: "red", lines: [{ sku: "a", count: null, gift: true }] },
  ]) {
    assert.deepEqual(await sent("order", sparse), sparse);
  }
  assert.match(
    await gated.say("order", { must: 1, Speed: "x" }),
    /^refused: `Speed` could be taken for `speed`/,
  );
  const tags = { others: "a", colour: "red", instance: null, size: { share: 0.1 + 0.2 } };
  assert.deepEqual(await sent("tag", tags), tags);
  assert.deepEqual(await sent("tag", {}), {});
  assert.match(stderr, /These are `Json`.*: order.either, order.tree.left, order.labels, shape.kind\n/);
  assert.match(await gated.say("order", { ...order, lines: [{ sku: "a", count: 0 }] }), /^refused: .*count/);
  for (const shape of [
    { kind: "circle", radius: 1.5 },
    { kind: "square", side: 2 },
  ]) {
    assert.deepEqual(await sent("shape", shape), shape);
  }
  // Too large for a double, so only as text can the test send and see it.
  assert.match(await gated.say("order", { must: "9007199254740993" }), /"must":9007199254740993[,}]/);

  const schemas = (tools: typeof direct.tools) => tools.slice(6).map((tool) => tool.inputSchema);
  assert.deepEqual(schemas(gated.tools), schemas(direct.tools));
});

test("an argument whose parameter is deleted is neither shown nor taken", async (t) => {
  const workspace = new Workspace(t);
  await workspace.output("import", "--out", "gate", "--", ...AWKWARD);
  const library = readFileSync(join(workspace.folder, "gate/awkward_tools.vsm"), "utf8");
  workspace.write("gate/awkward_tools.vsm", library.replace("tag(others: Option<String>)", "tag()"));
  const gated = await gate(workspace, ["gate"]);
  assert.deepEqual(gated.tools.at(-1)?.inputSchema.properties, {});
  assert.match(await gated.say("tag", { others: "a" }), /^refused: .*unknown field/);
  assert.deepEqual(JSON.parse(await gated.say("tag", { size: 1 })).params.arguments, { size: 1 });
});

test("an old import is not served until it is upgraded, which needs no server", async (t) => {
  const workspace = new Workspace(t);
  const machine = `machine Old;
struct ToolResult { content: Json, #[rename("structuredContent")] structured: Json = None }
effect tag(others: Text, #[rename("vsm/others")] rest: Json) -> ToolResult;
state Open;
start -> Open;
/// Tool title: Tag
transition tag(others: Text, #[rename("vsm/others")] rest: Json = None): Open {
    require others != "no" else "Not that.";
    let result = run tag(others, rest);
    reply result;
}`;
  const stanza = '[host."*"]\nmcp = "server"\nrejected = [-32601, -32602]\n';
  workspace.write("old/old.vsm", machine);
  const config = workspace.write("old/vsm.toml", `${stanza}[mcp.server]\ncommand = ["false"]\n`);
  for (const flags of [["--gate"], []]) {
    const { status, stderr } = await workspace.run("serve", "old", "--store", "memory", ...flags);
    assert.deepEqual([status, /vsm import --upgrade old\/old.vsm/.test(stderr)], [1, true], stderr);
  }
  await workspace.output("import", "--upgrade", "old");
  const upgraded = readFileSync(config, "utf8");
  assert.doesNotMatch(upgraded, /32602/);
  workspace.write(
    "old/vsm.toml",
    upgraded.replace('["false"]', () => JSON.stringify(AWKWARD)),
  );
  const gated = await gate(workspace, ["old"]);
  assert.equal(gated.tools[0].title, "Tag");
  assert.equal(await gated.say("tag", { others: "no" }), "refused: Not that.");
  const args = { others: "a", size: null };
  assert.deepEqual(JSON.parse(await gated.say("tag", args)).params.arguments, args);
});

test("every kind of result and error comes through", async (t) => {
  const workspace = new Workspace(t);
  const { gated, direct } = await awkward(workspace);
  for (const tool of ["look", "do"]) {
    for (const act of ["blocks", "nothing", "refuse"]) {
      const [through, straight] = [await gated.call(tool, { act }), await direct.call(tool, { act })];
      assert.deepEqual({ isError: false, ...through }, { isError: false, ...straight });
    }
  }
  assert.match(await gated.say("look", { act: "crash" }), /^refused: .*stopped before it answered/);
  assert.match(await gated.say("do", { act: "crash" }), /^refused: `do` may or may not have happened/);
  assert.match(await gated.say("do"), /tools\/call/);
});

test("once a rule counts a tool's calls, an error leaves a doubt that says how it is settled", async (t) => {
  const workspace = new Workspace(t);
  const counted = (text: string) =>
    `${text}var done: 0..=9 = 0;\nrule counted on do require done < 9 then { done += 1; };`;
  const { gated } = await awkward(workspace, counted);
  assert.match(await gated.say("do", { act: "crash" }), /^refused: .*`do` is in doubt/);
  assert.match(await gated.say("do"), /^refused: .*in doubt.*vsm resolve.*rejected.*unknown = "done"/);
  assert.match(await gated.say("look"), /tools\/call/);
  const store = ["--store", workspace.store];
  const [instance] = /i_\w+/.exec(await workspace.output("instances", "--in-doubt", ...store)) ?? [""];
  await workspace.output("resolve", instance, "--ok", '{"content": []}', ...store);
  const advice = new RegExp(`in doubt[\\s\\S]*vsm resolve ${instance} --err`);
  assert.match(await gated.say("do", { act: "fail" }), advice);
  const prune = ["prune", "--unfinished", "--machine", "Awkward", "--older-than", "0s", ...store];
  assert.equal(await workspace.output(...prune), "");
  await workspace.output("resolve", instance, "--err", "It did nothing.", ...store);
  assert.match(await gated.say("do"), /tools\/call/);
});

test("an error leaves no doubt, and comes whole, if the rules have noted such a call before", async (t) => {
  const noted = (text: string) =>
    `${text}var has_done: Bool = false;\nrule note on do then { has_done = true; };`;
  const { gated, direct } = await awkward(new Workspace(t), noted);
  await gated.say("do");
  assert.deepEqual(await gated.call("do", { act: "refuse" }), await direct.call("do", { act: "refuse" }));
  assert.match(await gated.say("do"), /tools\/call/);
});

test("a URL with a secret header, which stays out of the files", async (t) => {
  const workspace = new Workspace(t);
  const echo = "machine Echo; state A; start -> A; transition say(word: Text): A { reply word; }";
  const { url } = await serve(workspace, AUTH, workspace.write("echo.vsm", echo), "--gate");
  assert.match((await workspace.run("import", url, "--out", "gate")).stderr, /401|[Aa]uth/);
  workspace.environment.TOKEN = TOKENS.annsAgent;
  const header = ["Authorization: Bearer $", "{TOKEN}"].join("");
  await workspace.output("import", url, "--header", header, "--out", "gate", "--name", "Relay");
  assert.ok(!readFileSync(join(workspace.folder, "gate/vsm.toml"), "utf8").includes(TOKENS.annsAgent));
  assert.equal(await (await gate(workspace, ["gate/relay.vsm"])).say("say", { word: "hello" }), "hello");
});

/** The address of a server of this test's that has stopped. */
async function closedUrl(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `http://127.0.0.1:${port}/mcp`;
}

test("a failed import writes nothing, and no import overwrites a file", async (t) => {
  const workspace = new Workspace(t);
  const fails = async (message: RegExp, ...args: string[]) => {
    const { status, stderr } = await workspace.run("import", ...args);
    assert.match(stderr, message);
    assert.equal(status, 1);
  };
  await fails(
    /^error: there is no program `no-such-server`.*\nhelp: /,
    "--out",
    "gate",
    "--",
    "no-such-server",
  );
  await fails(/stopped before it was ready|cannot be reached/, "--out", "gate", "--", "true");
  await fails(/did not list its tools in 1 s/, "--out", "gate", "--timeout", "1", "--", "sleep", "600");
  await fails(/cannot be reached/, "--out", "gate", await closedUrl());
  assert.ok(!existsSync(join(workspace.folder, "gate")));
  const { status, stderr } = await workspace.run("import", "node");
  assert.deepEqual([status, /a command goes after `--`/.test(stderr)], [2, true]);
  const config = workspace.write("vsm.toml", "# mine");
  await fails(/vsm.toml` exists already/, "--", ...official("memory"));
  assert.equal(readFileSync(config, "utf8"), "# mine");
  assert.ok(!existsSync(join(workspace.folder, "memory.vsm")));
});
