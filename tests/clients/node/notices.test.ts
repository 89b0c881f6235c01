// `[notify]`, with webhooks checked by the Standard Webhooks library.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { connect } from "./support/agent.ts";
import { PURCHASE } from "./support/machines.ts";
import { AUTH, mock, serve, TOKENS } from "./support/server.ts";
import { eventually, ROOT, Workspace } from "./support/workspace.ts";

const SECRET = `whsec_${Buffer.from("thirty-two bytes that both know!").toString("base64")}`;
const PAGE = readFileSync(join(ROOT, "docs/inbox.md"), "utf8");
const recipes = [...PAGE.matchAll(/```toml\n(\[notify\].*?)```/gs)].map(([, block]) => block);

/** `receiver.answer` decides what becomes of each notice whose signature is right. */
async function setUp(t) {
  const workspace = new Workspace(t);
  const receiver = { notices: [], answer: () => null };
  const { origin, bindings } = await mock(workspace, {
    hook(body, headers) {
      receiver.notices.push({
        ...new Webhook(SECRET).verify(JSON.stringify(body), headers),
        header: headers["webhook-id"],
      });
      return receiver.answer();
    },
    place: () => Promise.reject(new Error("broken")),
  });
  workspace.environment.WEBHOOK_SECRET = SECRET;
  const config = `${recipes[0].replace(/url = ".*"/, `url = "${origin}/hook"`)}timeout = "1s"\n${AUTH}${bindings}`;
  return {
    workspace,
    receiver,
    start: (machine = PURCHASE, more = "") => serve(workspace, config + more, machine),
  };
}

const agentOf = (workspace, server) =>
  connect(workspace, "modern", { url: server.url, token: TOKENS.annsAgent });

test("a step, each question and a doubt are told once, with a link and no hidden data", async (t) => {
  const { workspace, receiver, start } = await setUp(t);
  const server = await start();
  const agent = await agentOf(workspace, server);
  const next = (count) => eventually(() => receiver.notices[count]);
  const operate = (...args) => workspace.run(...args, "--store", workspace.store);
  const { instance } = await agent.call("purchase_start", { what: "desks", cost: 5000 });
  const step = await next(0);
  assert.deepEqual(
    [step.id, step.url, step.summary],
    [step.header, `${server.origin}/inbox/${instance}`, 'May we spend 5000.00 on "desks"?'],
  );
  for (const name of ["mia", "max"]) await operate("fire", instance, "approve", "--caller", name);
  const order = () => agent.call("purchase_order", { instance, revision: 3, depot: "NorthYard" });
  for (const count of [1, 2]) {
    const [waiting] = [await order(), await order()];
    assert.equal((await next(count)).url, waiting.url);
    await operate("answer", waiting.pending, "--yes", "--caller", "dora");
  }
  assert.match(
    (await next(3)).summary,
    /^The outcome of place is in doubt in Purchase \(name "desks", sum 5000\.00\)$/,
  );
  await server.stop();
  assert.deepEqual(
    receiver.notices.map(({ event, role }) => `${event} ${role}`),
    ["step manager", "question user", "question director", "doubt host"],
  );
  assert.doesNotMatch(receiver.notices.map(({ summary }) => summary).join(), /7741|risk/);
});

test("a notice outlasts a failing receiver and a crash while it is being sent", async (t) => {
  const { workspace, receiver, start } = await setUp(t);
  receiver.answer = () =>
    receiver.notices.length === 1 ? Promise.reject(new Error("down")) : new Promise(() => {});
  const first = await start();
  await (await agentOf(workspace, first)).call("purchase_start", { what: "rugs", cost: 5 });
  await eventually(() => receiver.notices.length === 2);
  await first.stop("SIGKILL");
  assert.match(first.log(), /a notice did not arrive.*500/);
  receiver.answer = () => null;
  await start();
  await eventually(() => receiver.notices.length === 3);
  assert.equal(new Set(receiver.notices.map(({ id }) => id)).size, 1);
});

test("a timer that is refused is told of", async (t) => {
  const { workspace, receiver, start } = await setUp(t);
  const machine = `machine Hold; query is_free() -> Bool; state Held; final state Free; start -> Held;
    transition release: Held -> Free after 1s { require is_free(); }`;
  const { bindings } = await mock(workspace, { is_free: () => false });
  const server = await start(workspace.write("hold.vsm", machine), bindings);
  await (await agentOf(workspace, server)).call("hold_start");
  const { event, summary } = await eventually(() => receiver.notices[0]);
  assert.deepEqual([event, summary], ["stranded_timer", "The timer release was refused in Hold"]);
});

test("the recipe for a chat channel keeps a caller's text as text, from a server on stdio", async (t) => {
  const workspace = new Workspace(t);
  const chat = await mock(workspace, { chat: () => null, place: () => null });
  workspace.environment.CHAT_URL = `${chat.origin}/chat`;
  const config = workspace.write("vsm.toml", recipes[1] + chat.bindings);
  const agent = await connect(workspace, "legacy", { args: [PURCHASE, "--config", config] });
  const what = "<!channel> *now* $(id) & <http://x|y>";
  const { instance } = await agent.call("purchase_start", { what, cost: 5 });
  const { text, blocks } = (await eventually(() => chat.calls[0])).body;
  assert.deepEqual(blocks[0].text, {
    type: "plain_text",
    text: `May we spend 5.00 on "${what}"?`,
    emoji: false,
  });
  assert.doesNotMatch(text, /channel/);
  assert.match(blocks[0].accessory.url, new RegExp(`/inbox/${instance}$`));
  assert.equal((await fetch(blocks[0].accessory.url)).status, 401);
});
