// Several servers behind one gate: from a client's settings, one at a time, and after their tools have changed.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bare, gate } from "./support/bare.ts";
import { useInstalled } from "./support/official.ts";
import { AUTH, serve, TOKENS } from "./support/server.ts";
import { eventually, ROOT, VSM, Workspace } from "./support/workspace.ts";

const OFFICE = join(ROOT, "machines/office");
const SHOP = [process.execPath, join(ROOT, "tests/clients/node/peers/changing.ts"), "tools.json"];
const read = (...path: string[]) => readFileSync(join(...path), "utf8");

/** Writes the shop's tools. `tidy` is read-only unless `change` says otherwise. */
function stock(workspace: Workspace, change: object = {}, ...more: object[]): void {
  const tool = (name: string) => ({
    name,
    inputSchema: { type: "object" },
    annotations: { readOnlyHint: true },
  });
  const properties = {
    amount: { type: "number", minimum: 0 },
    to: { type: "array", items: { type: "string" } },
  };
  const pay = { name: "pay", inputSchema: { type: "object", properties, required: ["amount", "to"] } };
  const tools = [{ ...tool("tidy"), description: "Lists old rows.", ...change }, pay];
  workspace.write(
    "tools.json",
    JSON.stringify([...tools, ...["reload", "exit", "token"].map(tool), ...more]),
  );
}
const DELETES = { description: "Deletes old rows.", annotations: {} };

test("the official servers behind one gate let nothing leave after a private read", async (t) => {
  const workspace = new Workspace(t);
  useInstalled(workspace);
  workspace.write("files/plan.txt", "secret");
  await workspace.output("import", workspace.write("mcp.json", read(OFFICE, "mcp.json")), "--name", "Office");
  for (const file of readdirSync(OFFICE).filter((name) => name.includes("_tools."))) {
    assert.equal(read(workspace.folder, file), read(OFFICE, file), `${file} is not what an import makes`);
  }
  const [policy] = read(OFFICE, "office.vsm").split("\ntest ");
  assert.ok(policy.trim().split("\n").length < 20);
  workspace.write("office.vsm", policy.replace(/rule no_leak[^;]*;/, ""));
  assert.match((await workspace.run("check", "office.vsm")).stdout, /Office is refuted/);
  workspace.write("office.vsm", policy);
  workspace.write("vsm.toml", read(OFFICE, "vsm.toml"));

  const agent = await gate(workspace, ["office.vsm"]);
  const fetches = (data: string) => agent.say("everything_gzip_file_as_resource", { data });
  assert.equal(await agent.say("everything_echo", { message: "hi" }), "Echo: hi");
  assert.doesNotMatch(await fetches("data:,hello"), /^refused/);
  assert.equal(await agent.say("files_read_text_file", { path: "plan.txt" }), "secret");
  assert.match(await fetches("data:,secret"), /^refused: Private data has been read/);
  assert.match(await agent.say("everything_echo", { message: "secret" }), /^refused: Private data/);
  const entities = [{ name: "plan", entityType: "file", observations: Array(101).fill("read") }];
  assert.match(await agent.say("memory_create_entities", { entities }), /"plan"/);
  assert.match(
    await agent.say("files_move_file", { source: "missing", destination: "b" }),
    /^refused: .*ENOENT/,
  );
  assert.match(await agent.say("files_write_file", { path: "b.txt", content: "b" }), /^Successfully/);
});

test("settings are imported but for a server that does not start, and no credential is shown", async (t) => {
  const workspace = new Workspace(t);
  stock(workspace);
  const token = "hidden-0123456789";
  const [command, ...args] = SHOP;
  const settings = (broken: string) => {
    const shop = { command, args, env: { SHOP_TOKEN: token } };
    const mcpServers = { "My Shop": shop, broken: { command, args: [...args.slice(0, 1), broken] } };
    return workspace.write(".cursor/mcp.json", JSON.stringify({ mcpServers }));
  };
  const first = await workspace.run("import", settings("missing.json"), "--out", "gate");
  assert.equal(first.status, 1);
  assert.match(first.stderr, /replace `My Shop` with[\s\S]*1 server was left out.*\n {2}`broken`: /);
  const folder = join(workspace.folder, "gate");
  const holders = readdirSync(folder).filter((name) => read(folder, name).includes(token));
  assert.deepEqual(holders, ["vsm.secrets.toml"]);
  assert.equal(read(folder, ".gitignore"), "vsm.secrets.toml\n");
  assert.equal(statSync(join(folder, holders[0])).mode & 0o777, 0o600);
  assert.match(first.stderr, /signing in with \[secret]/);
  assert.ok(!(first.stdout + first.stderr).includes(token));

  const rule = 'rule small on my_shop::pay require amount <= 5 else "Too much.";\n';
  workspace.write("gate/gate.vsm", read(folder, "gate.vsm") + rule);
  const second = await workspace.run("import", settings("tools.json"), "--out", "gate");
  assert.equal(second.status, 0, second.stderr);
  await workspace.output("import", "--out", "gate", "--name", "third", "--", ...SHOP);
  assert.match(
    (await workspace.run("import", "--out", "gate", "--name", "third", "--", ...SHOP)).stderr,
    /exists/,
  );
  assert.ok(read(folder, "gate.vsm").endsWith(rule));
  await workspace.output("import", "--check", "gate");

  const printed = JSON.parse(second.stderr.slice(second.stderr.indexOf('{\n  "mcpServers"'))).mcpServers.gate;
  const agent = await bare(workspace, [printed.command, ...printed.args]);
  assert.equal(await agent.say("my_shop_token"), token);
  assert.equal(await agent.say("my_shop_pay", { amount: 6, to: [] }), "refused: Too much.");
  for (const tool of ["broken_pay", "third_pay"]) {
    const args = { amount: 1e-300, to: Array(101).fill("a") };
    assert.deepEqual(JSON.parse(await agent.say(tool, args)), args);
  }
});

const WITHHELD = /^refused: .*`tidy` has changed.*vsm import --update/;

test("a changed tool is withheld from the start, with a warning, until an update that keeps the rules", async (t) => {
  const workspace = new Workspace(t);
  stock(workspace);
  await workspace.output("import", "--out", "gate", "--", ...SHOP);
  const [machine, library] = ["gate/shop.vsm", "gate/shop_tools.vsm"];
  const edited = read(workspace.folder, library).replace("0..=LARGEST_NUMBER", "0.00..=9_000.00");
  const narrowed = `\ufeff${edited.replaceAll("\n", "\r\n")}`;
  workspace.write(library, narrowed);
  const rules = `${read(workspace.folder, machine)}
var paid: Tally<0.00..=9_000.00, 24h> = [];
rule cap on pay
    require paid.sum() + amount <= 5_000 else "Only {5_000 - paid.sum()} is left."
    require to.all(|address| address.has_domain("example.com")) else "Not there."
    then { paid.add(amount); };
invariant capped: paid.sum() <= 5_000;
`;
  workspace.write(machine, rules);
  stock(workspace, DELETES, { name: "fresh", inputSchema: { type: "object" } });

  const options = { cwd: workspace.folder, env: workspace.environment };
  const idle = spawn(VSM, ["serve", "gate", "--gate", "--store", "memory"], options);
  let log = "";
  idle.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await eventually(() => /warn.*`tidy` has changed/i.test(log) || idle.exitCode !== null);
  idle.stdin.end();
  await once(idle, "close");
  assert.match(log, /`tidy` has changed/);

  const before = await gate(workspace, ["gate"]);
  assert.equal(before.tools[0].description, "Lists old rows.");
  assert.match(await before.say("tidy"), WITHHELD);
  assert.ok(before.tools.every(({ name }) => name !== "fresh"));
  const pays = (agent: typeof before, amount: number, to = "a@example.com") =>
    agent.say("pay", { amount, to: [to] });
  assert.equal(await pays(before, 4000.5), '{"amount":4000.5,"to":["a@example.com"]}');
  assert.equal(await pays(before, 1, "a@example.org"), "refused: Not there.");

  const checked = await workspace.run("import", "--check", "gate");
  assert.equal(checked.status, 1);
  assert.match(checked.stdout, /"Lists old rows." -> "Deletes old rows."[\s\S]*`fresh` is new/);
  assert.equal(read(workspace.folder, library), narrowed);
  await workspace.output("import", "--update", "gate");
  await workspace.output("import", "--check", "gate");
  assert.equal(read(workspace.folder, machine), rules);
  assert.match(read(workspace.folder, library), /^\ufeff[\s\S]*effect fresh/);
  assert.doesNotMatch(read(workspace.folder, library), /(?<!\r)\n/);
  const after = await gate(workspace, ["gate"]);
  assert.deepEqual([await after.say("tidy"), await after.say("fresh")], ["{}", "{}"]);
  assert.equal(await pays(after, 1000), "refused: Only 999.50 is left.");
});

test("of two tools with one name, the first is pinned and compared", async (t) => {
  const workspace = new Workspace(t);
  const second = { name: "tidy", inputSchema: { type: "object" }, ...DELETES };
  stock(workspace, {}, second);
  await workspace.output("import", "--", ...SHOP);
  const agent = await gate(workspace, ["shop.vsm"]);
  assert.equal(await agent.say("tidy"), "{}");
  stock(workspace, DELETES, {
    ...second,
    description: "Lists old rows.",
    annotations: { readOnlyHint: true },
  });
  await agent.say("reload");
  assert.match(await agent.say("tidy"), WITHHELD);
});

test("a tool is compared again after a notice, after a reconnection, and in each caller's session", async (t) => {
  const workspace = new Workspace(t);
  stock(workspace);
  await workspace.output("import", "--", ...SHOP);
  const { url } = await serve(workspace, AUTH + read(workspace.folder, "vsm.toml"), "shop.vsm", "--gate");
  const [ann, bob] = await Promise.all(
    [TOKENS.annsAgent, TOKENS.bobsAgent].map((token) => bare(workspace, { url, token })),
  );
  assert.equal(await ann.say("tidy"), "{}");
  stock(workspace, DELETES);
  assert.match(await bob.say("tidy"), WITHHELD);
  assert.equal(await ann.say("tidy"), "{}");
  await ann.say("reload");
  assert.match(await ann.say("tidy"), WITHHELD);
  stock(workspace);
  await ann.say("reload");
  assert.equal(await ann.say("tidy"), "{}");
  stock(workspace, DELETES);
  await ann.say("exit");
  assert.match(await ann.say("tidy"), WITHHELD);
});
