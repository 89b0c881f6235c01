// Each official TypeScript client takes the example workflows to their end, over each transport.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { CLIENTS, connect } from "./support/agent.ts";
import { launch, newPage } from "./support/browser.ts";
import { PASSWORD, register, signIn } from "./support/inbox.ts";
import { ACCOUNT, callsOf, DEPLOY, exampleHost, LINK_ACCOUNT, TICKET } from "./support/machines.ts";
import { AUTH, serve, TOKENS } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const browser = await launch({ after });
const PLANS = [
  { environment: "Staging", replicas: 3 },
  { environment: "Production", replicas: 8 },
];
const ALLOWED = { returned_ticket: TICKET, allowed: true };

async function setUp(t, machine, kind, transport, person) {
  const workspace = new Workspace(t);
  const host = await exampleHost(workspace);
  const flags = [machine, "--log-level", "debug"];
  const server = transport === "HTTP" ? await serve(workspace, AUTH + host.bindings, ...flags) : undefined;
  const target = server
    ? { url: server.url, token: TOKENS.annsAgent }
    : { args: [...flags, "--config", workspace.write("vsm.toml", host.bindings)] };
  const agent = await connect(workspace, kind, target, person);
  const operate = (...args) => workspace.output(...args, "--store", workspace.store);
  return { workspace, host, server, agent, operate };
}

/** A drive returns before a client's cap on rounds, and when a link takes long. */
async function driveToTheEnd(agent, first, options) {
  let result = first;
  for (let calls = 0; result.status !== "ended"; calls++) {
    assert.ok(calls < 12 && result.status !== "refused", JSON.stringify(result));
    result = await agent.call("vsm_drive", { instance: result.instance, ...options });
  }
  return result;
}

const offered = (field) => field.enum ?? field.oneOf.map((choice) => choice.const);

for (const kind of CLIENTS) {
  for (const transport of ["stdio", "HTTP"]) {
    test(`the person deploys through forms (${kind}, ${transport})`, async (t) => {
      const messages = [];
      const { host, agent, operate } = await setUp(
        t,
        DEPLOY,
        kind,
        transport,
        ({ message, requestedSchema }) => {
          messages.push(message);
          const plan = PLANS[callsOf(host, "roll_out").length];
          const answer = ([name, field]) => {
            const wishes = ["apply", "sign_off", plan ? "configure" : "finish"];
            if (name === "call") return [name, wishes.find((call) => offered(field).includes(call))];
            return [name, field.type === "string" ? String(plan[name]) : (plan[name] ?? true)];
          };
          return {
            action: "accept",
            content: Object.fromEntries(Object.entries(requestedSchema.properties).map(answer)),
          };
        },
      );
      const options = { ask: "person" };
      const ended = await driveToTheEnd(
        agent,
        await agent.call("vsm_drive", { machine: "Deploy", ...options }),
        options,
      );
      assert.deepEqual([ended.state, ended.data.live], ["Done", ["Staging", "Production"]]);
      assert.deepEqual(
        callsOf(host, "roll_out"),
        PLANS.map((plan) => ({ plan })),
      );
      assert.ok(messages.some((message) => message.includes("Release to production on 8 replicas?")));
      await operate("replay", ended.instance);
    });

    test(`without elicitation, the person answers in a terminal (${kind}, ${transport})`, async (t) => {
      const { host, agent, operate } = await setUp(t, DEPLOY, kind, transport);
      const { instance } = await agent.call("vsm_drive", { machine: "Deploy" });
      const drive = (call, plan) => agent.call("vsm_drive", { instance, answer: call && { call, ...plan } });
      await drive("configure", PLANS[0]);
      await drive("apply");
      await drive("configure", PLANS[1]);
      const waiting = await drive("sign_off");
      assert.equal(waiting.code, "awaiting_person");
      await operate("answer", waiting.pending, "--args", '{"agree": true}');
      await drive();
      await drive("apply");
      assert.equal((await drive("finish")).state, "Done");
      assert.equal(callsOf(host, "roll_out").length, 2);
    });

    test(`the person links an account through links (${kind}, ${transport})`, async (t) => {
      const page = await newPage(t, browser);
      const visits = new Map();
      const visit = async (url) => {
        if (url.includes("/inbox/")) {
          await signIn(page, url, server ? TOKENS.ann : await operate("login"));
          return register(page);
        }
        // The provider's page is not opened. Its callback is played here.
        assert.equal(url, `https://provider.example/authorise?ticket=${TICKET}`);
        if (!server) return operate("fire", instance, "authorise", "--args", JSON.stringify(ALLOWED));
        const pending = JSON.parse((await server.send("/pending", { token: TOKENS.host })).text);
        const step = pending.find((step) => step.url === url);
        const path = `/instances/${step.instance}/${step.call}`;
        assert.equal((await server.send(path, { token: TOKENS.host, body: ALLOWED })).status, 200);
      };
      const { workspace, host, server, agent, operate } = await setUp(
        t,
        LINK_ACCOUNT,
        kind,
        transport,
        (question) => {
          if (question.mode === "url") {
            if (!visits.has(question.url)) visits.set(question.url, visit(question.url));
            return { action: "accept" };
          }
          assert.deepEqual(Object.keys(question.requestedSchema.properties), ["call"]);
          const call = offered(question.requestedSchema.properties.call).find((call) => call !== "give_up");
          return { action: "accept", content: { call } };
        },
      );
      const started = await agent.call("link_account_start");
      const { instance } = started;
      const ended = await driveToTheEnd(agent, started, { ask: "person" });
      await Promise.all(visits.values());
      assert.deepEqual([ended.state, visits.size], ["Linked", 2]);
      assert.deepEqual(callsOf(host, "create_account"), [
        { handle: "ann", email: "ann@shop.test", password: PASSWORD },
      ]);
      assert.deepEqual(callsOf(host, "store_link"), [{ id: ACCOUNT }]);

      const completions = agent.heard.filter(({ method }) => method === "notifications/elicitation/complete");
      assert.equal(completions.length > 0, kind !== "modern");
      const files = readdirSync(workspace.folder).filter(
        (name) => name.startsWith("store.db") && !name.includes("runner"),
      );
      const stored = files.map((name) => readFileSync(join(workspace.folder, name), "utf8")).join("");
      assert.match(stored, /ann@shop\.test/);
      assert.ok(!stored.includes("correct horse"));
      for (const text of [JSON.stringify(agent.heard), (server ?? agent).log(), await page.content()]) {
        assert.ok(!text.includes("correct horse") && !text.includes(TOKENS.ann));
      }
    });
  }
}

test("a legacy call that must wait for a link is told so, and then told that it is done", async (t) => {
  const { agent, operate } = await setUp(t, LINK_ACCOUNT, "legacy", "stdio", () => ({ action: "accept" }));
  const { instance } = await agent.call("link_account_start");
  const account = { handle: "ann", email: "ann@shop.test", password: PASSWORD, terms: true };
  await operate("answer", instance, "--args", JSON.stringify(account));
  const waiting = await agent.call("vsm_drive", { instance });
  assert.deepEqual([waiting.code, waiting.person], ["awaiting_person", "unfinished"]);
  const { code, data } = await agent.step(waiting, "link_account_link").catch((error) => error);
  assert.deepEqual([code, data.elicitations[0].url], [-32042, waiting.url]);

  await operate("fire", instance, "authorise", "--args", JSON.stringify(ALLOWED));
  const isDone = ({ method, params }) =>
    method === "notifications/elicitation/complete" &&
    params.elicitationId === data.elicitations[0].elicitationId;
  await eventually(() => agent.heard.some(isDone));
  assert.equal(
    (await agent.step(await agent.call("vsm_status", { instance }), "link_account_link")).state,
    "Linked",
  );
});
