// `vsm import` on the official servers, whose answers must be the same through the gate, and the filesystem example.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { answering } from "./support/agent.ts";
import { bare, gate } from "./support/bare.ts";
import { AUTH, serve, TOKENS } from "./support/server.ts";
import { ROOT, Workspace } from "./support/workspace.ts";

const official = (name: string) => [
  process.execPath,
  join(ROOT, `clients/node_modules/@modelcontextprotocol/server-${name}/dist/index.js`),
];

/** Imports the server, and connects both through the gate and directly. */
async function imported(workspace: Workspace, command: string[], ...flags: string[]) {
  await workspace.output("import", "--out", "gate", ...flags, "--", ...command);
  await workspace.output("check", "gate", "--deny-warnings");
  const [gated, direct] = await Promise.all([gate(workspace, ["gate"]), bare(workspace, command)]);
  const shapes = (tools: typeof direct.tools) =>
    tools.map(({ name, description, inputSchema, annotations }) => ({
      name,
      description: description?.trim(),
      parameters: Object.keys(inputSchema.properties ?? {}),
      required: inputSchema.required ?? [],
      isReadOnly: annotations?.readOnlyHint === true,
    }));
  assert.deepEqual(shapes(gated.tools), shapes(direct.tools));
  const agree = async (tool: string, args = {}) => {
    const [through, straight] = [await gated.call(tool, args), await direct.call(tool, args)];
    assert.ok(!through.isError, JSON.stringify(through));
    assert.deepEqual([through.content, through.structuredContent], [straight.content, straight.structuredContent]);
  };
  return { gated, agree };
}

test("filesystem", async (t) => {
  const workspace = new Workspace(t);
  const path = workspace.write("files/a.txt", "one\ntwo\n");
  const { gated, agree } = await imported(workspace, [...official("filesystem"), "files"]);
  const content = `{"é": 1.50}\r\n${"long ".repeat(50_000)}`;
  await agree("read_text_file", { path, head: 1 });
  await agree("edit_file", { path, edits: [{ oldText: "one", newText: "1" }], dryRun: true });
  await agree("write_file", { path, content });
  await agree("read_text_file", { path });
  await agree("list_directory_with_sizes", { path: ".", sortBy: "size" });
  await agree("directory_tree", { path: "." });
  assert.match(await gated.say("move_file", { source: "missing", destination: "b" }), /^refused: .*ENOENT/);
  await gated.call("move_file", { source: path, destination: "b.txt" });
  assert.equal(readFileSync(join(workspace.folder, "files/b.txt"), "utf8"), content);
});

test("memory", async (t) => {
  const workspace = new Workspace(t);
  workspace.environment.MEMORY_FILE_PATH = join(workspace.folder, "direct.jsonl");
  const own = `MEMORY_FILE_PATH=${join(workspace.folder, "gated.jsonl")}`;
  const { agree } = await imported(workspace, official("memory"), "--env", own);
  const entities = ["a", "b"].map((name) => ({ name, entityType: "letter", observations: ["small"] }));
  await agree("create_entities", { entities });
  await agree("create_relations", { relations: [{ from: "a", to: "b", relationType: "precedes" }] });
  await agree("delete_entities", { entityNames: ["b"] });
  await agree("search_nodes", { query: "small" });
  await agree("read_graph");
});

test("everything", async (t) => {
  const { gated, agree } = await imported(new Workspace(t), official("everything"));
  await agree("echo", { message: "42" });
  await agree("get-sum", { a: 2, b: 0.125 });
  await agree("get-tiny-image");
  await agree("get-resource-links");
  await agree("get-annotated-message", { messageType: "error", includeImage: true });
  await agree("get-structured-content", { location: "New York" });
  assert.match(await gated.say("get-resource-links", { count: 11 }), /^refused: args.count: expected/);
});

test("a URL with a secret header, which stays out of the files", async (t) => {
  const workspace = new Workspace(t);
  const echo = "machine Echo; state A; start -> A; transition say(word: Text): A { reply word; }";
  const { url } = await serve(workspace, AUTH, workspace.write("echo.vsm", echo), "--gate");
  workspace.environment.TOKEN = TOKENS.annsAgent;
  const header = ["Authorization: Bearer $", "{TOKEN}"].join("");
  await workspace.output("import", url, "--header", header, "--out", "gate", "--name", "Relay");
  assert.ok(!readFileSync(join(workspace.folder, "gate/vsm.toml"), "utf8").includes(TOKENS.annsAgent));
  assert.equal(await (await gate(workspace, ["gate/relay.vsm"])).say("say", { word: "hello" }), "hello");
});

test("a failed import writes nothing, and no import overwrites a file unasked", async (t) => {
  const workspace = new Workspace(t);
  const fails = async (message: RegExp, ...args: string[]) => {
    const { status, stderr } = await workspace.run("import", ...args);
    assert.match(stderr, message);
    assert.equal(status, 1);
  };
  await fails(/no program `no-such-server`/, "--out", "gate", "--", "no-such-server");
  await fails(/stopped before it was ready|cannot be reached/, "--out", "gate", "--", "true");
  await fails(/did not list its tools in 1 s/, "--out", "gate", "--timeout", "1", "--", "sleep", "600");
  assert.ok(!existsSync(join(workspace.folder, "gate")));
  const config = workspace.write("vsm.toml", "# mine");
  await fails(/vsm.toml` exists already/, "--", ...official("memory"));
  assert.equal(readFileSync(config, "utf8"), "# mine");
  assert.ok(!existsSync(join(workspace.folder, "memory.vsm")));
});

test("the example has a file read before it is overwritten, and a move confirmed", async (t) => {
  const workspace = new Workspace(t);
  const example = join(ROOT, "machines/filesystem");
  const installed = JSON.stringify(official("filesystem")).slice(1, -1);
  const bindings = readFileSync(join(example, "vsm.toml"), "utf8").replace(/"npx".*filesystem"/, installed);
  const [path, other] = [workspace.write("files/a.txt", "one\ntwo"), workspace.write("files/b.txt", "b")];
  const person = answering({ confirm: false }, { confirm: true });
  const agent = await gate(workspace, [example, "--config", workspace.write("vsm.toml", bindings)], { person });
  const write = (path: string) => agent.say("write_file", { path, content: "new" });

  assert.match(await write(path), /^refused: .* exists/);
  assert.equal(await agent.say("read_text_file", { path, head: 1 }), "one");
  assert.match(await write(path), /^refused: .* exists/);
  assert.match(await agent.say("edit_file", { path, edits: [] }), /^refused: Read all/);
  assert.equal(await agent.say("read_text_file", { path }), "one\ntwo");
  assert.match(await write(path), /^Successfully/);
  assert.match(await write("fresh.txt"), /^Successfully/);

  const move = (destination: string) => agent.say("move_file", { source: path, destination });
  assert.match(await move(other), /^refused: .* exists/);
  assert.match(await move("c.txt"), /^refused: the person said no/);
  assert.match(await move("c.txt"), /^Successfully/);
  const contents = ["b.txt", "c.txt"].map((name) => readFileSync(join(workspace.folder, "files", name), "utf8"));
  assert.deepEqual(contents, ["b", "new"]);
});
