// The servers behind a gate: started on loopback, and imported.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ROOT, type Workspace } from "./workspace.ts";

/** A command, or the address of a server that is running. */
export type Peer = string[] | string;

export function peer(name: string): string {
  return join(ROOT, "tests/clients/node/peers", `${name}.ts`);
}

/** Starts a Node program that prints `port N`, and gives its address. */
export async function listening(workspace: Workspace, ...args: string[]): Promise<string> {
  const child = spawn(process.execPath, args, {
    env: workspace.environment,
    stdio: ["ignore", "pipe", "ignore"],
  });
  const closed = once(child, "close");
  workspace.after(() => child.kill("SIGKILL") && closed);
  for await (const line of createInterface(child.stdout)) {
    if (!line.startsWith("port ")) continue;
    child.stdout.resume();
    return `http://127.0.0.1:${line.slice("port ".length)}/mcp`;
  }
  throw new Error(`${args.join(" ")} did not start`);
}

/** Imports the servers by their names, adds `rules` to the machine, and gives its path and its `vsm.toml`. */
export async function importAll(workspace: Workspace, servers: Record<string, Peer>, rules = "") {
  const entry = (server: Peer) =>
    typeof server === "string" ? { url: server } : { command: server[0], args: server.slice(1) };
  const mcpServers = Object.fromEntries(Object.entries(servers).map(([name, it]) => [name, entry(it)]));
  const settings = workspace.write("settings.json", JSON.stringify({ mcpServers }));
  await workspace.output("import", settings, "--name", "Office");
  const machine = join(workspace.folder, "office.vsm");
  appendFileSync(machine, `\n${rules}\n`);
  return { machine, config: readFileSync(join(workspace.folder, "vsm.toml"), "utf8") };
}
