// An MCP server that says all that a server can besides its results. Its arguments are its era, its transport, and
// the scheme of its resources. Each tool does what its `act` says.

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text as readText } from "node:stream/consumers";

// biome-ignore lint/suspicious/noExplicitAny: these are messages as they come
type Message = Record<string, any>;
type Send = (message: Message) => void;

const [era, transport, scheme] = process.argv.slice(2);
const isModern = era === "modern";
const inputSchema = { type: "object", properties: { act: { type: "string" }, tag: { type: "string" } } };
const TOOLS = [
  { name: "look", inputSchema, annotations: { readOnlyHint: true } },
  { name: "peek", inputSchema, annotations: { readOnlyHint: true } },
  { name: "do", inputSchema },
];
const capabilities = {
  tools: {},
  logging: {},
  completions: {},
  prompts: {},
  resources: { subscribe: true, listChanged: true },
};
const requestedSchema = { type: "object", properties: { confirm: { type: "boolean" } } };
const QUESTIONS = {
  confirm: { method: "elicitation/create", params: { message: "Pay for account 7?", requestedSchema } },
  model: {
    method: "sampling/createMessage",
    params: { messages: [{ role: "user", content: { type: "text", text: "Say hello." } }], maxTokens: 9 },
  },
  roots: { method: "roots/list", params: {} },
};

const heard: string[] = [];
const asked = new Map<string, (answer: Message) => void>();
const waiting = new Map<unknown, () => void>();
const subscribers = new Map<string, Send>();
let sendUnasked: Send = () => {};

const text = (words: string) => ({ content: [{ type: "text", text: words }] });

function ask(send: Send, question: Message): Promise<Message> {
  const id = `q${asked.size}`;
  send({ id, ...question });
  return new Promise((resolve) => asked.set(id, (answer) => resolve(answer.result ?? { error: true })));
}

async function callTool({ id, params }: Message, send: Send): Promise<Message> {
  const { act, tag = "" } = params.arguments ?? {};
  const names: (keyof typeof QUESTIONS)[] = act?.startsWith("ask ") ? act.split(" ").slice(1) : [];
  if (names.length > 0 && isModern && params.requestState !== "asked") {
    const inputRequests = Object.fromEntries(names.map((name) => [name, QUESTIONS[name]]));
    return { resultType: "input_required", inputRequests, requestState: "asked" };
  }
  if (names.length > 0) {
    const answers = names.map((name) => params.inputResponses?.[name] ?? ask(send, QUESTIONS[name]));
    return { ...text(JSON.stringify(await Promise.all(answers))), isError: tag === "fail" };
  }
  switch (act) {
    case "talk":
      for (const progress of [10, 20]) {
        const { progressToken } = params._meta;
        const note = { progressToken, progress, total: 20, message: `account ${progress}` };
        send({ method: "notifications/progress", params: note });
      }
      for (const level of ["debug", "error"]) {
        send({ method: "notifications/message", params: { level, data: `${level} ${tag}` } });
      }
      await new Promise((resolve) => setTimeout(resolve, 50));
      return text("said");
    case "wait":
      heard.push(`began ${tag}`);
      await new Promise<void>((resolve) => waiting.set(id, resolve));
      return text(`ended ${tag}`);
    case "release":
      for (const release of waiting.values()) release();
      return text("released");
    case "touch":
      for (const [uri, to] of subscribers) to({ method: "notifications/resources/updated", params: { uri } });
      if (!isModern) sendUnasked({ method: "notifications/resources/list_changed" });
      return text(`${subscribers.size}`);
    default:
      return text(heard.join(", "));
  }
}

function listen({ id, params }: Message, send: Send): Promise<Message> {
  const _meta = { "io.modelcontextprotocol/subscriptionId": id };
  const tagged: Send = (message) => send({ ...message, params: { ...message.params, _meta } });
  const { notifications } = params;
  const uris: string[] = notifications.resourceSubscriptions ?? [];
  for (const uri of uris) subscribers.set(uri, tagged);
  tagged({ method: "notifications/subscriptions/acknowledged", params: { notifications } });
  listening.set(id, uris);
  return new Promise(() => {});
}
const listening = new Map<unknown, string[]>();

function cancel(id: unknown): void {
  for (const uri of listening.get(id) ?? []) subscribers.delete(uri);
  if (waiting.has(id)) heard.push("cancelled");
  waiting.get(id)?.();
  waiting.delete(id);
}

async function resultOf(request: Message, send: Send): Promise<Message | undefined> {
  const { method, params } = request;
  const [first, second] = ["public", "private"].map((name) => ({ uri: `${scheme}://${name}`, name }));
  const serverInfo = { name: "talkative", version: "1" };
  switch (method) {
    case "initialize":
      return isModern ? undefined : { protocolVersion: "2025-11-25", capabilities, serverInfo };
    case "server/discover":
      return { supportedVersions: ["2026-07-28"], capabilities, serverInfo };
    case "tools/list":
      return { tools: TOOLS };
    case "tools/call":
      return callTool(request, send);
    case "resources/list":
      return params?.cursor ? { resources: [second] } : { resources: [first], nextCursor: "more" };
    case "resources/templates/list":
      return { resourceTemplates: [{ uriTemplate: `${scheme}://notes/{id}`, name: "note" }] };
    case "resources/read":
      heard.push(`read ${params.uri}`);
      if (params.uri.endsWith("missing")) throw { code: -32002, message: "Gone", data: { uri: params.uri } };
      return { contents: [{ uri: params.uri, text: `${scheme} text` }] };
    case "subscriptions/listen":
      return listen(request, send);
    case "resources/subscribe":
      subscribers.set(params.uri, (message) => sendUnasked(message));
      return {};
    case "resources/unsubscribe":
      subscribers.delete(params.uri);
      return {};
    case "prompts/list":
      return { prompts: [{ name: "greet", arguments: [{ name: "whom" }] }] };
    case "prompts/get": {
      const content = { type: "text", text: `${scheme} ${params.name} ${params.arguments?.whom}` };
      return { messages: [{ role: "user", content }] };
    }
    case "completion/complete":
      return { completion: { values: [`${scheme} ${params.ref.name ?? params.ref.uri}`] } };
    default:
      return ["ping", "logging/setLevel"].includes(method) ? {} : undefined;
  }
}

async function handle(message: Message, send: Send): Promise<void> {
  const { id, method, params } = message;
  if (method === "notifications/cancelled") return cancel(params.requestId);
  if (id === undefined) return;
  if (!method) return asked.get(id)?.(message);
  try {
    const result = await resultOf(message, send);
    if (!result) throw { code: -32601, message: "Method not found" };
    const ofEra = isModern ? { resultType: "complete", ttlMs: 0, cacheScope: "private" } : {};
    send({ id, result: { ...ofEra, ...result } });
  } catch (error) {
    send({ id, error });
  }
  waiting.delete(id);
}

const line = (message: Message) => JSON.stringify({ jsonrpc: "2.0", ...message });

if (transport === "stdio") {
  sendUnasked = (message) => console.log(line(message));
  for await (const received of createInterface(process.stdin)) void handle(JSON.parse(received), sendUnasked);
  process.exit(0);
}
const server = createServer(async (request, response) => {
  const message = JSON.parse((await readText(request)) || "{}");
  const send: Send = (sent) => response.write(`data: ${line(sent)}\n\n`);
  if (request.method !== "GET" && !(message.method && "id" in message)) {
    await handle(message, send);
    response.writeHead(202).end();
    return;
  }
  const session = isModern ? {} : { "mcp-session-id": "one" };
  response.writeHead(200, { "content-type": "text/event-stream", ...session }).flushHeaders();
  if (request.method === "GET") {
    sendUnasked = send;
    return;
  }
  if (isModern) response.on("close", () => response.writableEnded || cancel(message.id));
  await handle(message, send);
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(`port ${(server.address() as AddressInfo).port}`));
