// The official TypeScript clients on a served machine, with a scripted person at their side.

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, type ElicitResult } from "@modelcontextprotocol/sdk/types.js";
import { PATIENCE, VSM, type Workspace } from "./workspace.ts";

/** The current package in each era, and the earlier package, which knows only the first. */
export const CLIENTS = ["legacy", "modern", "v1"] as const;
export type Kind = (typeof CLIENTS)[number];

export type Target = { url: string; token?: string } | { args: string[] };

export interface Question {
  message: string;
  mode?: string;
  url?: string;
  requestedSchema?: { properties: Record<string, unknown> };
}

export type Person = (question: Question) => ElicitResult | Promise<ElicitResult>;

export interface Result {
  outcome: string;
  instance: string;
  revision: number;
  [member: string]: unknown;
}

export interface Agent {
  tools: string[];
  /** Every message that the server has sent it. */
  heard: unknown[];
  /** Standard error, over stdio. */
  log(): string;
  call(tool: string, args?: Record<string, unknown>): Promise<Result>;
  /** A call on the instance and revision of an earlier result. */
  step(last: Result, tool: string, args?: Record<string, unknown>): Promise<Result>;
}

/** Without a person, the client does not declare elicitation. */
export async function connect(
  workspace: Workspace,
  kind: Kind,
  target: Target,
  person?: Person,
): Promise<Agent> {
  const info = { name: "test", version: "1" };
  const capabilities = person ? { elicitation: { form: {}, url: {} } } : {};
  const options = { timeout: PATIENCE };
  const open = <T>(Stdio: new (server: StdioServer) => T, Http: new (url: URL, init: object) => T): T => {
    if ("args" in target) {
      const args = ["serve", "--store", workspace.store, ...target.args];
      return new Stdio({
        command: VSM,
        args,
        env: workspace.environment,
        cwd: workspace.folder,
        stderr: "pipe",
      });
    }
    const headers = target.token ? { authorization: `Bearer ${target.token}` } : {};
    return new Http(new URL(target.url), { requestInit: { headers } });
  };
  let log = "";
  const heard: unknown[] = [];
  const connected = async <T extends Tapped>(
    transport: T,
    start: (transport: T) => Promise<void>,
  ): Promise<void> => {
    transport.stderr?.on("data", (chunk) => {
      log += chunk;
    });
    await start(transport).catch((error) => assert.fail(`${error}\n${log}`));
    const deliver = transport.onmessage;
    transport.onmessage = (...message: never[]) => {
      heard.push(message[0]);
      deliver?.(...message);
    };
  };

  let client: Client | ClientV1;
  let callTool: (params: {
    name: string;
    arguments: Record<string, unknown>;
  }) => Promise<Record<string, unknown>>;
  if (kind === "v1") {
    const v1 = new ClientV1(info, { capabilities });
    if (person) v1.setRequestHandler(ElicitRequestSchema, ({ params }) => person(params));
    await connected(open<StdioV1 | HttpV1>(StdioV1, HttpV1), (transport) => v1.connect(transport, options));
    [client, callTool] = [v1, (params) => v1.callTool(params, undefined, options)];
  } else {
    const mode = kind === "modern" ? { pin: "2026-07-28" } : "legacy";
    const v2 = new Client(info, {
      capabilities,
      versionNegotiation: { mode, probe: { timeoutMs: PATIENCE } },
    });
    if (person) v2.setRequestHandler("elicitation/create", ({ params }) => person(params));
    const transport = open<StdioClientTransport | StreamableHTTPClientTransport>(
      StdioClientTransport,
      StreamableHTTPClientTransport,
    );
    await connected(transport, () => v2.connect(transport, options));
    assert.equal(v2.getProtocolEra(), kind);
    [client, callTool] = [v2, (params) => v2.callTool(params, options)];
  }
  workspace.after(() => client.close());

  // Having listed the tools, each client checks every result against its tool's schema.
  const { tools } = await client.listTools();
  const call: Agent["call"] = async (name, args = {}) => {
    const answer = await callTool({ name, arguments: args });
    const result = answer.structuredContent as Result;
    assert.equal(Boolean(answer.isError), result.outcome !== "ok");
    return result;
  };
  return {
    tools: tools.map((tool) => tool.name),
    heard,
    log: () => log,
    call,
    step: ({ instance, revision }, tool, args) => call(tool, { instance, revision, ...args }),
  };
}

interface StdioServer {
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
  stderr: "pipe";
}

interface Tapped {
  stderr?: { on(event: "data", listener: (chunk: unknown) => void): unknown } | null;
  onmessage?: (...message: never[]) => void;
}

/** Accepts with each of these in turn. */
export function answering(...contents: ElicitResult["content"][]): Person {
  return (question) => ({
    action: "accept",
    content: contents.shift() ?? assert.fail(`an unexpected question: ${JSON.stringify(question)}`),
  });
}
