// Rules in front of the official servers: the filesystem example, the tutorial and the commands of docs/gate.md.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { answering, type Person } from "./support/agent.ts";
import { bare, ERAS, gate } from "./support/bare.ts";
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

/** Each fenced block of a page, with its language. */
function blocks(page: string): string[][] {
  return [...read(ROOT, "docs", page).matchAll(/^```(\w+)\n(.*?)^```/gms)].map(([, ...parts]) => parts);
}

/** Each line that begins with the prompt, and the lines below it. */
function entries(block: string, prompt: RegExp): string[][] {
  return block
    .split(prompt)
    .slice(1)
    .map((lines) => lines.trim().split("\n"));
}

async function typeIn(workspace: Workspace, block: string): Promise<string> {
  let printed = "";
  for (const [command, ...shown] of entries(block, /^\$ /m)) {
    const { status, stdout, stderr } = await workspace.execute("sh", "-c", command);
    assert.equal(status, 0, stdout + stderr);
    for (const line of shown) assert.ok((stdout + stderr).includes(line), `${line}\n${stdout}${stderr}`);
    printed += stdout + stderr;
  }
  return printed;
}

test("the gate's page shows what its commands print", async (t) => {
  const workspace = new Workspace(t);
  useInstalled(workspace);
  const [, commands] = blocks("gate.md").find(([language]) => language === "console") ?? [];
  assert.match(await typeIn(workspace, commands), /mcpServers/);
});

test("the tutorial goes from a settings file to an enforced rule", async (t) => {
  const workspace = new Workspace(t);
  useInstalled(workspace);
  workspace.write("notes/empty.txt", "");
  const machine = "gate/gate.vsm";
  let printed = "";
  for (const [language, block] of blocks("tutorial.md")) {
    if (language === "json") workspace.write(".mcp.json", block);
    else if (language === "vsm") workspace.write(machine, read(workspace.folder, machine) + block);
    else if (language === "console") printed += await typeIn(workspace, block);
    else {
      const [entry] = /^{\n {2}"mcpServers".*?^}/ms.exec(printed) ?? [""];
      const { command, args } = JSON.parse(entry).mcpServers.gate;
      const asked: string[] = [];
      const person: Person = ({ message }) => {
        asked.push(`? ${message}`);
        return { action: "accept", content: { confirm: true } };
      };
      const flags = language === "trial" ? ["--report-only"] : [];
      const agent = await bare(workspace, [command, ...args, ...flags], { person });
      for (const [call, ...shown] of entries(block, /^> /m)) {
        const [, tool, json] = /(\S+) (.*)/.exec(call) ?? [];
        const said = await agent.say(tool, JSON.parse(json));
        assert.ok(said.includes(shown.pop() ?? ""), said);
        assert.deepEqual(asked.splice(0), shown);
      }
    }
  }
  assert.equal(read(workspace.folder, "notes/plan.txt"), "Launch in March.");
  workspace.write(machine, read(workspace.folder, machine).replace("<= 3 else", "<= 4 else"));
  assert.match((await workspace.run("check", "gate")).stdout, /Gate is refuted/);
});
