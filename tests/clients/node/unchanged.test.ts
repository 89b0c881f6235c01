// For generated schemas, arguments and replies: a gate with no rules changes none of them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { peer } from "./support/peers.ts";
import { serve } from "./support/server.ts";
import { VSM, Workspace } from "./support/workspace.ts";

/** More can be tried with `SEEDS=100`. */
const SEEDS = Number(process.env.SEEDS ?? 2);
const [TOOLS, CALLS_PER_TOOL] = [12, 6];

const NAMES = ["id", "userId", "dry-run", "type", "state", "instance", "名前", "a b", "result", "$ref_"];
const TEXTS = ["", "5", "false", "null", '{"a":1}', "é😀\n\t\\", " x ", "2026-01-31", "\u0000"];
const INTEGERS = ["0", "-1", "7", "9007199254740993", "-9223372036854775808"];
const NUMBERS = [
  ...INTEGERS,
  "0.1",
  "1.50",
  "1e-7",
  "0.30000000000000004",
  "1.7976931348623157e308",
  "5e-324",
];

/** A number stays text until it is written, so that no digit is lost on the way. */
const number = (digits: string) => `#number ${digits}`;
const written = (value: unknown) => JSON.stringify(value).replaceAll(/"#number ([^"]*)"/g, "$1");
function read(line: string) {
  const exact = (_: string, value: unknown, context?: { source?: string }) =>
    typeof value === "number" ? number(context?.source ?? "") : value;
  return JSON.parse(line, exact);
}

interface Shape {
  schema: Record<string, unknown>;
  sample(): unknown;
}

class Generator {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  below(limit: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  some<T>(items: readonly T[], oneIn: number): T[] {
    return items.filter(() => this.below(oneIn) === 0);
  }

  json(depth = 2): unknown {
    const scalars = [null, true, this.pick(TEXTS), number(this.pick(NUMBERS))];
    if (depth === 0 || this.below(2) === 0) return this.pick(scalars);
    return this.below(2) === 0
      ? this.some(NAMES, 4).map(() => this.json(depth - 1))
      : this.members(depth - 1);
  }

  members(depth = 1): Record<string, unknown> {
    return Object.fromEntries(this.some(NAMES, 4).map((name) => [name, this.json(depth)]));
  }

  shape(depth: number): Shape {
    const of = (schema: Shape["schema"], values: unknown[]): Shape => ({
      schema,
      sample: () => this.pick(values),
    });
    const leaves = [
      () => of({ type: "string" }, TEXTS),
      () => of({ type: "string", minLength: 1, maxLength: 2 }, ["a", "é😀"]),
      () => of({ type: "string", pattern: "^[a-z]+$" }, ["a", "null"]),
      () => of({ type: "string", format: "uuid" }, ["A".repeat(32), "0f8fad5b-d9cb-469f-a165-70867728950E"]),
      () => of({ type: "string", format: "date-time" }, ["2026-01-31T09:00:00.120+02:00"]),
      () => of({ type: "string", enum: ["up", "Up", "two words"], default: "up" }, ["up", "Up", "two words"]),
      () => of({ type: "boolean", default: false }, [true, false]),
      () => of({ type: "integer" }, INTEGERS.map(number)),
      () => of({ type: "integer", minimum: 1, maximum: 9, default: 3 }, ["1", "3", "9"].map(number)),
      () => of({ type: "number" }, NUMBERS.map(number)),
      () => of({ type: "number", minimum: 0, maximum: 1 }, ["0", "0.0012345678901234567", "1.0"].map(number)),
      () => of({ type: ["string", "null"] }, [null, ...TEXTS]),
      (): Shape => ({ schema: { type: "object" }, sample: () => this.members() }),
      (): Shape => ({ schema: {}, sample: () => this.json() }),
    ];
    const branches = [
      () => this.object(depth - 1),
      (): Shape => {
        const { schema, sample } = this.shape(depth - 1);
        const length = () => this.pick(depth === 1 ? [0, 1, 3, 101] : [0, 1, 3]);
        return {
          schema: { type: "array", items: schema },
          sample: () => Array.from({ length: length() }, sample),
        };
      },
      (): Shape => {
        const cases = [
          this.shape(depth - 1),
          this.pick([of({ type: "null" }, [null]), this.shape(depth - 1)]),
        ];
        return { schema: { anyOf: cases.map((it) => it.schema) }, sample: () => this.pick(cases).sample() };
      },
    ];
    return this.pick(depth > 0 && this.below(5) < 2 ? branches : leaves)();
  }

  object(depth: number): Shape {
    const fields = this.some(NAMES, 3).map((name) => ({ name, shape: this.shape(depth) }));
    const required = this.some(fields, 2).map(({ name }) => name);
    const isClosed = this.below(3) === 0;
    const properties = Object.fromEntries(fields.map(({ name, shape }) => [name, shape.schema]));
    const sample = () => {
      const given = fields.filter(({ name }) => required.includes(name) || this.below(2) === 0);
      const others = !isClosed && this.below(4) === 0 ? { other: this.json() } : {};
      return { ...Object.fromEntries(given.map(({ name, shape }) => [name, shape.sample()])), ...others };
    };
    const schema = { type: "object", properties, required, ...(isClosed && { additionalProperties: false }) };
    return { schema, sample };
  }

  tool(name: string) {
    const { schema, sample } = this.object(2);
    const optional = {
      title: "A tool",
      description: this.pick(TEXTS.slice(1, -1)).trim(),
      annotations: { readOnlyHint: this.below(2) === 0, openWorldHint: false },
      outputSchema: this.object(1).schema,
      _meta: { "example.com/ui": "panel" },
    };
    const members = Object.fromEntries(this.some(Object.entries(optional), 2));
    return { definition: { name, inputSchema: schema, ...members }, sample };
  }

  reply(): Record<string, unknown> {
    if (this.below(6) === 0) {
      const code = number(this.pick(["-32601", "-32602", "-32603", "-32000", "404"]));
      return {
        error: { code, message: this.pick(TEXTS), ...(this.below(2) === 0 && { data: this.json() }) },
      };
    }
    const annotations = { priority: number("0.123456789012"), lastModified: "2026-01-31T09:00:00+02:00" };
    const blocks = [
      { type: "text", text: this.pick(TEXTS).repeat(this.pick([1, 3000])), annotations },
      { type: "image", data: "AAAA", mimeType: "image/png", _meta: this.members() },
      { type: "resource_link", uri: "memo://1", name: "one", later: this.json() },
      { type: "hologram", depth: this.json() },
    ];
    const optional = {
      structuredContent: this.members(),
      isError: this.below(2) === 0,
      _meta: this.members(),
      later: this.json(),
    };
    return {
      result: {
        content: this.some(blocks, 2),
        ...Object.fromEntries(this.some(Object.entries(optional), 2)),
      },
    };
  }
}

type Send = (method: string, params: Record<string, unknown>) => Promise<string>;

async function overStdio(workspace: Workspace): Promise<Send> {
  const child = spawn(VSM, ["serve", "--gate", "--store", "memory", workspace.folder], {
    env: workspace.environment,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const closed = once(child, "close");
  workspace.after(() => child.stdin.end() && closed);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const send: Send = async (method, params) => {
    child.stdin.write(`${written({ jsonrpc: "2.0", id: 1, method, params })}\n`);
    return (await lines.next()).value;
  };
  const clientInfo = { name: "test", version: "1" };
  await send("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
  return send;
}

async function overHttp(workspace: Workspace): Promise<Send> {
  const config = readFileSync(`${workspace.folder}/vsm.toml`, "utf8");
  const server = await serve(workspace, config, workspace.folder, "--gate");
  return async (method, params) => {
    const _meta = {
      ...(params._meta as object),
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    const headers = {
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": method,
      ...(method === "tools/call" && { "mcp-name": `${params.name}` }),
    };
    const body = written({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } });
    const { text } = await server.send("/mcp", { headers, body });
    return text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1);
  };
}

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`seed ${seed}`, async (t) => {
    const [workspace, generator] = [new Workspace(t), new Generator(seed * 7919)];
    const tools = Array.from({ length: TOOLS }, (_, index) => generator.tool(`tool-${index}`));
    const calls = tools.flatMap(({ definition: { name }, sample }) =>
      Array.from({ length: CALLS_PER_TOOL }, () => ({ name, args: sample(), reply: generator.reply() })),
    );
    const definitions = tools.map((tool) => tool.definition);
    const replies = calls.map(({ reply }) => written(reply).slice(1, -1));
    const script = workspace.write("script.json", JSON.stringify({ tools: definitions, replies }));
    await workspace.output("import", "--", process.execPath, peer("mirror"), script);
    const send = await (seed % 2 === 0 ? overHttp : overStdio)(workspace);

    assert.deepEqual(JSON.parse(await send("tools/list", {})).result.tools, definitions);
    for (const { name, args, reply } of calls) {
      const params = { name, arguments: args, _meta: { traceparent: "00-1" } };
      const { result, error } = read(await send("tools/call", params));
      if (result && seed % 2 === 0) {
        assert.equal(result.resultType, "complete");
        delete result.resultType;
      }
      assert.deepEqual(result ? { result } : { error }, reply, written(params));
      const received = read(
        readFileSync(`${script}.calls`, "utf8").trimEnd().split("\n").at(-1) ?? "",
      ).params;
      assert.deepEqual([received.name, received.arguments, received._meta.traceparent], [name, args, "00-1"]);
    }
  });
}
