// An MCP server over stdio whose tools are those in the JSON file that it is given, as that was when it started.
// The tool `reload` reads the file again and says so, and `exit` stops the server.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const read = () => JSON.parse(readFileSync(process.argv[2], "utf8"));
const send = (members: object) => console.log(JSON.stringify({ jsonrpc: "2.0", ...members }));
let tools = read();
if (process.env.SHOP_TOKEN) console.error(`signing in with ${process.env.SHOP_TOKEN}`);

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") {
    const [serverInfo, capabilities] = [{ name: "shop", version: "1" }, { tools: { listChanged: true } }];
    const instructions = `Signed in with ${process.env.SHOP_TOKEN}.`;
    send({ id, result: { protocolVersion: "2025-06-18", capabilities, serverInfo, instructions } });
  } else if (method === "tools/list") {
    send({ id, result: { tools } });
  } else if (method === "tools/call") {
    if (params.name === "exit") process.exit(0);
    if (params.name === "reload") {
      tools = read();
      send({ method: "notifications/tools/list_changed" });
    }
    const text = params.name === "token" ? process.env.SHOP_TOKEN : JSON.stringify(params.arguments);
    send({ id, result: { content: [{ type: "text", text }] } });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
}
