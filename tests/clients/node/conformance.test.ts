// The official conformance suite's scenarios that need no fixture tools, and those that a server passes without a gate.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { exampleHost, REFUND } from "./support/machines.ts";
import { official } from "./support/official.ts";
import { listening, peer } from "./support/peers.ts";
import { serve } from "./support/server.ts";
import { PATIENCE, ROOT, Workspace } from "./support/workspace.ts";

const SUITE = join(ROOT, "tests/clients/node_modules/@modelcontextprotocol/conformance/dist/index.js");

// With the checks that fail because they call a tool that only the suite's own example server has.
const SCENARIOS = {
  "server-initialize": [],
  ping: [],
  "tools-list": [],
  "server-sse-polling": [],
  "server-sse-multiple-streams": [],
  "dns-rebinding-protection": [],
  "server-session-lifecycle": [],
  "http-header-validation": [],
  "server-stateless": [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
  ],
};

const workspace = new Workspace({ after });
const server = await serve(workspace, (await exampleHost(workspace)).bindings, REFUND);

for (const [scenario, needingFixtures] of Object.entries(SCENARIOS)) {
  test(scenario, async () => {
    const results = join(workspace.folder, scenario);
    const flags = ["--url", server.url, "--scenario", scenario, "-o", results, "--timeout", `${PATIENCE}`];
    const { stdout, stderr } = await workspace.execute(process.execPath, SUITE, "server", ...flags);
    const [run] = readdirSync(results);
    const checks = JSON.parse(readFileSync(join(results, run, "checks.json"), "utf8"));
    const failures = checks.filter((check) => check.status === "FAILURE");
    assert.deepEqual(
      failures.map((check) => check.id),
      needingFixtures,
      stdout + stderr,
    );
    for (const { errorMessage } of failures) assert.match(errorMessage, /^Not testable/);
    assert.ok(
      checks.some((check) => check.status === "SUCCESS"),
      stdout + stderr,
    );
  });
}

/** The scenarios that have checks, and fail none. */
async function passedBy(workspace: Workspace, url: string, name: string): Promise<string[]> {
  const flags = ["--url", url, "--suite", "all", "-o", name, "--timeout", `${PATIENCE}`];
  const { stdout } = await workspace.execute(process.execPath, SUITE, "server", ...flags);
  return [...stdout.matchAll(/^✓ (\S+): [1-9]/gm)].map(([, scenario]) => scenario);
}

test("what the everything server passes alone, it passes through a gate", async (t) => {
  const workspace = new Workspace(t);
  const [, everything] = official("everything");
  const url = await listening(workspace, "--import", peer("loopback"), everything, "streamableHttp");
  await workspace.output("import", url);
  const config = readFileSync(join(workspace.folder, "vsm.toml"), "utf8");
  const gate = await serve(workspace, config, workspace.folder, "--gate");
  const [alone, gated] = await Promise.all([
    passedBy(workspace, url, "alone"),
    passedBy(workspace, gate.url, "gated"),
  ]);
  t.diagnostic(`${alone.length} scenarios pass alone, and ${gated.length} through the gate`);
  assert.ok(alone.includes("resources-subscribe") && alone.includes("prompts-list"), `${alone}`);
  assert.deepEqual(
    alone.filter((scenario) => !gated.includes(scenario)),
    [],
  );
});
