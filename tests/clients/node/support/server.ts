// `vsm serve --http`, and the stand-ins for the programs around it. All listen on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type OutgoingHttpHeaders, request } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { VSM, type Workspace } from "./workspace.ts";

export const TOKENS = {
  annsAgent: "token-of-the-agent-of-ann",
  ann: "token-of-ann-in-person",
  bobsAgent: "token-of-the-agent-of-bob",
  bob: "token-of-bob-in-person",
  manager: "token-of-the-manager",
  host: "token-of-the-provider",
  prometheus: "token-of-prometheus",
};

/** The `[auth]` that knows `TOKENS`. */
export const AUTH = `[auth]
tokens = [
  { token = "${TOKENS.annsAgent}", caller = "ann", roles = ["agent"] },
  { token = "${TOKENS.ann}", caller = "ann", roles = ["user"] },
  { token = "${TOKENS.bobsAgent}", caller = "bob", roles = ["agent"] },
  { token = "${TOKENS.bob}", caller = "bob", roles = ["user"] },
  { token = "${TOKENS.manager}", caller = "mia", roles = ["manager"] },
  { token = "${TOKENS.host}", caller = "provider", roles = ["host"] },
  { token = "${TOKENS.prometheus}", caller = "prometheus", roles = [] },
]
`;

export interface Outgoing {
  method?: string;
  token?: string;
  headers?: OutgoingHttpHeaders;
  /** Text is sent as it is, and anything else as JSON. */
  body?: unknown;
}

export interface Incoming {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

export interface Served {
  /** Of the MCP endpoint. */
  url: string;
  origin: string;
  log(): string;
  /** Unlike `fetch`, it sends any `Host` and `Origin`. `/mcp` stands for `url`, which may hold a secret. */
  send(path: string, outgoing?: Outgoing): Promise<Incoming>;
  /** Gives the exit status. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Serves on a free port, with `config` as the whole of `vsm.toml`. */
export async function serve(workspace: Workspace, config: string, ...args: string[]): Promise<Served> {
  const flags = ["--http", "127.0.0.1:0", "--config", workspace.write("vsm.toml", config)];
  const child = spawn(VSM, ["serve", ...args, ...flags, "--store", workspace.store], {
    cwd: workspace.folder,
    env: workspace.environment,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const closed = once(child, "close");
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    log += chunk;
  });
  workspace.after(async () => {
    child.kill("SIGKILL");
    await closed;
    assert.doesNotMatch(log, /panicked/);
  });
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), closed]);
  assert.equal(typeof url, "string", log);
  const { origin } = new URL(url);
  return {
    url,
    origin,
    log: () => log,
    send: (path, outgoing = {}) => send(path === "/mcp" ? url : origin + path, outgoing),
    stop: async (signal = "SIGTERM") => {
      child.kill(signal);
      await closed;
      return child.exitCode;
    },
  };
}

async function send(url: string, { method, token, headers, body }: Outgoing): Promise<Incoming> {
  const outgoing = request(url, {
    method: method ?? (body === undefined ? "GET" : "POST"),
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
  });
  outgoing.end(typeof body === "string" ? body : JSON.stringify(body));
  const [incoming] = await once(outgoing, "response");
  return { status: incoming.statusCode, headers: incoming.headers, text: await text(incoming) };
}

export interface Mock {
  origin: string;
  calls: { name: string; body: unknown }[];
  /** The stanzas that bind each of its routes as a query or effect. */
  bindings: string;
}

/** Answers `/NAME` with the JSON that `routes.NAME` gives for the request's JSON. */
export async function mock(
  workspace: Workspace,
  routes: Record<string, (body: never, headers: IncomingHttpHeaders) => unknown>,
): Promise<Mock> {
  const calls: Mock["calls"] = [];
  const server = createServer(async (incoming, response) => {
    const name = incoming.url?.slice(1) ?? "";
    const body = JSON.parse((await text(incoming)) || "null");
    calls.push({ name, body });
    try {
      response.end(JSON.stringify((await routes[name](body as never, incoming.headers)) ?? null));
    } catch {
      response.writeHead(500).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  workspace.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const bindings = Object.keys(routes).map((name) => `[host.${name}]\nhttp = "${origin}/${name}"\n`);
  return { origin, calls, bindings: bindings.join("") };
}
