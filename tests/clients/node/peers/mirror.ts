// An MCP server over stdio whose tools and replies are in the file that it is given. It answers its calls with those
// replies in turn, exactly as they are written, and appends each call to the file's name with `.calls` added.

import { appendFileSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [file] = process.argv.slice(2);
const { tools, replies } = JSON.parse(readFileSync(file, "utf8"));

for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line);
  const answer = (member: string) => console.log(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${member}}`);
  const result = (value: object) => answer(`"result":${JSON.stringify(value)}`);
  if (method === "initialize") {
    const serverInfo = { name: "mirror", version: "1" };
    result({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo });
  } else if (method === "tools/list") {
    result({ tools });
  } else if (method === "tools/call") {
    appendFileSync(`${file}.calls`, `${line}\n`);
    answer(replies.shift());
  } else if (id !== undefined) {
    answer('"error":{"code":-32601,"message":"Method not found"}');
  }
}
