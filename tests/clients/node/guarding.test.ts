// Rules in front of the official servers: the filesystem example, and the examples of docs/gate.md.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { answering } from "./support/agent.ts";
import { ERAS, gate } from "./support/bare.ts";
import { useInstalled } from "./support/official.ts";
import { ROOT, Workspace } from "./support/workspace.ts";

const EXAMPLE = join(ROOT, "machines/filesystem");
const read = (...path: string[]) => readFileSync(join(...path), "utf8");

for (const era of ERAS) {
  test(`${era}: the example keeps to its folder, has a file read first, and a move confirmed`, async (t) => {
    const workspace = new Workspace(t);
    useInstalled(workspace);
    const files = join(workspace.folder, "files");
    workspace.environment.FILES = files;
    const [path, other] = ["work/a.txt", "work/b.txt"];
    workspace.write(`files/${path}`, "one\ntwo");
    workspace.write(`files/${other}`, "b");
    const person = answering({ confirm: false }, { confirm: true }, { confirm: true });
    const agent = await gate(workspace, [EXAMPLE], { era, person });
    const write = (path: string) => agent.say("write_file", { path, content: "new" });

    assert.match(await write(path), /^refused: .* exists/);
    assert.equal(await agent.say("read_text_file", { path, head: 1 }), "one");
    assert.match(await write(path), /^refused: .* exists/);
    assert.match(await agent.say("edit_file", { path, edits: [] }), /^refused: Read all/);
    assert.equal(await agent.say("read_text_file", { path }), "one\ntwo");
    assert.match(await write(path), /^Successfully/);
    assert.match(await write("work/fresh.txt"), /^Successfully/);
    for (const spelling of ["b.txt", "work/../b.txt", "./work/b.txt", join(files, other)]) {
      assert.match(await write(spelling), /^refused: .* not a plain path within work/);
      assert.match(await agent.say("read_text_file", { path: spelling }), /^refused: .* within work/);
    }

    const move = (destination: string) => agent.say("move_file", { source: path, destination });
    assert.match(await move(other), /^refused: .* exists/);
    assert.match(await move("work/c.txt"), /^refused: the person said no/);
    assert.match(await move("work/c.txt"), /^Successfully/);
    // The server's refusal leaves no doubt.
    assert.match(await move("work/d.txt"), /^refused: .*ENOENT/);
    assert.match(await agent.say("read_text_file", { path }), /^refused: .*ENOENT/);
    assert.match(await write("work/later.txt"), /^Successfully/);
    assert.deepEqual([read(files, other), read(files, "work/c.txt")], ["b", "new"]);
  });
}

test("the example serves its own folder, with the version of the server that is tested", async (t) => {
  const workspace = new Workspace(t);
  useInstalled(workspace);
  const agent = await gate(workspace, [EXAMPLE]);
  const path = "work/notes.txt";
  assert.equal(await agent.say("read_text_file", { path }), read(EXAMPLE, "files", path));
  assert.match(await agent.say("read_text_file", { path: "private.txt" }), /^refused/);
  const server = "@modelcontextprotocol/server-filesystem";
  const version = JSON.parse(read(ROOT, "tests/clients/package.json")).devDependencies[server];
  assert.ok(read(EXAMPLE, "vsm.toml").includes(`"${server}@${version}"`));
});

test("the manual's commands print what it shows, and its rule is proved and kept", async (t) => {
  const workspace = new Workspace(t);
  useInstalled(workspace);
  const blocks = (language: string) =>
    read(ROOT, "docs/gate.md")
      .split(`\`\`\`${language}\n`)
      .slice(1)
      .map((block) => block.split("```")[0]);
  const commands = blocks("console").join("").split("$ ").slice(1);
  assert.equal(commands.length, 2);
  for (const [command, ...shown] of commands.map((lines) => lines.trim().split("\n"))) {
    const { status, stdout, stderr } = await workspace.execute("sh", "-c", command);
    assert.equal(status, 0, stderr);
    for (const line of shown) assert.ok((stdout + stderr).includes(line), `${line}\n${stdout}${stderr}`);
  }

  const [rule] = blocks("vsm");
  const without = (file: string, item: RegExp) => read(workspace.folder, file).replace(item, "");
  const [machine, library] = ["memory/memory.vsm", "memory/memory_tools.vsm"];
  workspace.write(library, without(library, /effect delete_entities[^;]*;/));
  const rest = without(machine, /(\/\/.*\n)+transition delete_entities[^}]*}/);
  workspace.write(machine, rest + rule.replace(/ {4}confirm .*\n/, ""));
  assert.match((await workspace.run("check", "memory")).stdout, /refuted/);
  workspace.write(machine, rest + rule);
  const agent = await gate(workspace, ["memory"], { person: answering({ confirm: true }) });
  const remove = (...entityNames: string[]) => agent.say("delete_entities", { entityNames });
  assert.match(await remove("a", "b", "c", "d"), /^refused: Delete at most three/);
  assert.match(await remove("a"), /^Entities deleted/);
});
