// An MCP server over stdio whose names and schemas are as awkward as the protocol allows. It lists two tools to
// a page, and a tool answers with the very line that called it unless its `act` says otherwise.

import { createInterface } from "node:readline";

const object = (properties: object, required: string[] = []) => ({ type: "object", properties, required });
const text = { type: "string" };
const readOnly = { readOnlyHint: true };
const act = object({ act: text });

const TOOLS = [
  { name: "start", inputSchema: object({ instance: text, revision: { type: "integer" }, request_id: text }) },
  { name: "start_", inputSchema: object({ instance_: text, self: text, result: text }) },
  { name: "get-sum", inputSchema: object({ "a-b": { type: "number" }, a_b: { type: "number" } }, ["a-b"]) },
  { name: "get_sum", inputSchema: { type: "object" }, annotations: readOnly },
  { name: "files.読む", inputSchema: object({ 名前: text, "": text }), annotations: readOnly },
  {
    // Each of these would mean something in a .vsm or .toml file.
    name: `x"]\n[host.y]\ncommand = ["$${"{HOME}"}`,
    description: 'Ends. */ }\ntransition evil: Open;\n\t- {x} \\ "quoted"\n\n/// more',
    inputSchema: object({ '")] x: Int, #[rename("y': { ...text, description: "one\n}\ntwo" } }),
  },
  {
    name: "order",
    inputSchema: {
      ...object(
        {
          lines: { type: "array", items: { $ref: "#/$defs/Line" } },
          speed: { enum: ["next day", "Next-Day", "slow"], type: "string", default: "slow" },
          note: { anyOf: [text, { type: "null" }], default: null },
          owner: { type: ["string", "null"] },
          must: { type: ["integer", "null"] },
          either: { anyOf: [{ type: "integer" }, { $ref: "#/$defs/Line" }], description: "One or other." },
          tree: { $ref: "#/$defs/Tree" },
          labels: { type: "object", additionalProperties: true },
          since: { type: "string", format: "date-time" },
        },
        ["must"],
      ),
      $defs: {
        Line: object({ sku: text, count: { type: "integer", exclusiveMinimum: 0 } }, ["sku"]),
        Tree: object({ left: { $ref: "#/$defs/Tree" } }),
      },
    },
  },
  {
    name: "shape",
    inputSchema: {
      type: "object",
      oneOf: [
        object({ kind: { const: "circle" }, radius: { type: "number" } }),
        object({ kind: { const: "square" }, side: { type: "number" } }),
      ],
    },
  },
  { name: "look", title: "Have a look", inputSchema: act, annotations: readOnly },
  { name: "do", description: "Acts.", inputSchema: act, annotations: { title: "Do it" } },
  { name: "tag", inputSchema: { ...object({ others: text }), additionalProperties: true } },
];

const ACTS: Record<string, object> = {
  refuse: { result: { isError: true, content: [{ type: "text", text: "No:\n\t1. it is late" }] } },
  invalid: { error: { code: -32602, message: "Invalid arguments" } },
  fail: { error: { code: -32603, message: "Internal error" } },
  nothing: { result: { content: [] } },
  blocks: {
    result: {
      content: [
        { type: "audio", data: "AAAA", mimeType: "audio/wav", annotations: { priority: 0.3 } },
        { type: "resource", resource: { uri: "memo://1", blob: "AAAA" } },
        { type: "text", text: "", _meta: { seen: true } },
      ],
      structuredContent: { result: null, sum: 0.30000000000000004 },
    },
  },
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const answer = (members: object) => console.log(JSON.stringify({ jsonrpc: "2.0", id, ...members }));
  if (method === "initialize") {
    const serverInfo = { name: "awkward", version: "1" };
    answer({ result: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo } });
  } else if (method === "tools/list") {
    const next = Number(params?.cursor ?? 0) + 2;
    const nextCursor = next < TOOLS.length ? String(next) : undefined;
    answer({ result: { tools: TOOLS.slice(next - 2, next), nextCursor } });
  } else if (method === "tools/call") {
    if (params.arguments?.act === "crash") process.exit(1);
    answer(ACTS[params.arguments?.act] ?? { result: { content: [{ type: "text", text: line }] } });
  } else if (id !== undefined) {
    answer({ error: { code: -32601, message: "Method not found" } });
  }
}
