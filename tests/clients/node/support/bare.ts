// A client that takes results as they come, for a gate and for the server behind it.

import {
  type CallToolResult,
  Client,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import type { Person } from "./agent.ts";
import { PATIENCE, VSM, type Workspace } from "./workspace.ts";

export const ERAS = ["legacy", "modern"] as const;

export interface Manner {
  era?: (typeof ERAS)[number];
  /** Without one, the client does not declare elicitation. */
  person?: Person;
}

export interface Bare {
  tools: Tool[];
  call(tool: string, args?: object, signal?: AbortSignal): Promise<CallToolResult>;
  /** The text of the result, after "refused: " if it is an error. */
  say(tool: string, args?: object): Promise<string>;
}

export function gate(workspace: Workspace, args: string[], manner: Manner = {}): Promise<Bare> {
  return bare(workspace, [VSM, "serve", "--gate", "--store", workspace.store, ...args], manner);
}

export async function bare(
  workspace: Workspace,
  target: string[] | { url: string; token: string },
  { era = "legacy", person }: Manner = {},
): Promise<Bare> {
  const mode = era === "modern" ? { pin: "2026-07-28" } : "legacy";
  const client = new Client(
    { name: "test", version: "1" },
    {
      capabilities: person ? { elicitation: { form: {} } } : {},
      versionNegotiation: { mode, probe: { timeoutMs: PATIENCE } },
    },
  );
  if (person) client.setRequestHandler("elicitation/create", ({ params }) => person(params));
  const transport = Array.isArray(target)
    ? new StdioClientTransport({
        command: target[0],
        args: target.slice(1),
        env: workspace.environment,
        cwd: workspace.folder,
        stderr: "ignore",
      })
    : new StreamableHTTPClientTransport(new URL(target.url), {
        requestInit: { headers: { authorization: `Bearer ${target.token}` } },
      });
  await client.connect(transport, { timeout: PATIENCE });
  workspace.after(() => client.close());
  const call: Bare["call"] = (name, args = {}, signal = undefined) =>
    client.callTool({ name, arguments: { ...args } }, { timeout: PATIENCE, signal });
  return {
    tools: (await client.listTools()).tools,
    call,
    say: async (name, args) => {
      const { content, isError } = await call(name, args);
      const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
      return isError ? `refused: ${text}` : text;
    },
  };
}
