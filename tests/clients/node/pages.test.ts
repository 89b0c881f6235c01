// Who may see and do what in the inbox, in a browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { connect } from "./support/agent.ts";
import { DESK, launch, newPage, PHONE, screenshot } from "./support/browser.ts";
import { PASSWORD, press, register, signIn } from "./support/inbox.ts";
import { CLAIM, callsOf, DEPLOY, exampleHost, LINK_ACCOUNT, REFUND, TICKET } from "./support/machines.ts";
import { AUTH, mock, serve, TOKENS } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const browser = await launch({ after });
const workspace = new Workspace({ after });
const [host, vault] = [await exampleHost(workspace), await mock(workspace, { unlock: () => null })];
const server = await serve(
  workspace,
  AUTH + host.bindings + vault.bindings,
  REFUND,
  DEPLOY,
  LINK_ACCOUNT,
  CLAIM,
);
const inbox = `${server.origin}/inbox`;
// It has no elicitation.
const agent = await connect(workspace, "modern", { url: server.url, token: TOKENS.annsAgent });

async function signedIn(t, token, url = inbox, options = DESK) {
  const page = await newPage(t, browser, options);
  await signIn(page, url, token);
  return page;
}

async function requested(order_id, amount = 70) {
  return agent.step(await agent.call("refund_start", { order_id }), "refund_request", {
    amount,
    reason: "Damaged",
  });
}

const stateOf = async ({ instance }) => (await agent.call("vsm_status", { instance })).state;
const shown = (page) => page.locator("main").innerText();
const fitsTheScreen = (page) =>
  page.evaluate((width) => document.documentElement.scrollWidth <= width, page.viewportSize().width);

test("a manager approves from the inbox, and the person confirms on a phone", async (t) => {
  const request = await requested("A1");
  const manager = await signedIn(t, TOKENS.manager);
  await screenshot(manager, "inbox");
  await manager.getByRole("link", { name: /Approve or reject ann's refund: order A1, amount 70.00/ }).click();
  await manager.getByRole("heading", { name: "History" }).waitFor();
  assert.match(
    await shown(manager),
    /Amount\s+70\.00.*History\s+Request\s+→ Requested.*ann as agent.*Start/s,
  );
  await screenshot(manager, "approval");
  await press(manager, "Approve");
  assert.match(await shown(manager), /You chose Approve\. It is now in Approved.*mia as manager/s);

  const approved = await agent.call("vsm_status", { instance: request.instance });
  const waiting = await agent.step(approved, "refund_pay");
  assert.equal(waiting.code, "awaiting_person");
  assert.equal((await manager.goto(waiting.url)).status(), 404);
  const other = await signedIn(t, TOKENS.bob, waiting.url);
  assert.match(await shown(other), /Nothing here for you/);
  assert.equal((await other.goto(`${inbox}/${request.instance}`)).status(), 404);
  await other.goto(inbox);
  assert.match(await shown(other), /Nothing is waiting/);

  const person = await signedIn(t, TOKENS.ann, inbox, { ...PHONE, colorScheme: "dark" });
  await screenshot(person, "inbox-phone");
  await person.getByRole("link", { name: "Refund 70.00 for order A1?" }).click();
  await person.waitForURL(waiting.url);
  await screenshot(person, "confirmation-phone");
  assert.ok(await fitsTheScreen(person));
  assert.deepEqual(callsOf(host, "send_refund"), []);
  await press(person, "Yes, go ahead");
  assert.match(await shown(person), /Done\.\s+Result\s+R-1/);
  await person.reload();
  assert.equal((await agent.step(approved, "refund_pay")).reply, "R-1");
  assert.deepEqual(callsOf(host, "send_refund"), [{ id: "A1", sum: 70 }]);
});

test("a no changes nothing, and the agent hears of it", async (t) => {
  const approved = await requested("declined", 5);
  const person = await signedIn(t, TOKENS.ann, (await agent.step(approved, "refund_pay")).url);
  await press(person, "No");
  assert.match(await shown(person), /You said no/);
  const told = await agent.step(approved, "refund_pay");
  assert.deepEqual([told.code, told.state], ["declined", "Approved"]);
});

test("a button does nothing once what it stood beside has changed", async (t) => {
  const first = await requested("swapped", 60);
  const manager = await signedIn(t, TOKENS.manager, `${inbox}/${first.instance}`);
  await agent.step(await agent.step(first, "refund_withdraw"), "refund_request", {
    amount: 80,
    reason: "Damaged",
  });
  await press(manager, "Approve");
  assert.match(await shown(manager), /Things have moved on.*Amount\s+80\.00/s);
  assert.equal(await stateOf(first), "Requested");
});

test("a wrong answer is asked again with the reason, and never with the secret", async (t) => {
  const started = await agent.call("link_account_start");
  const { url } = await agent.step(started, "link_account_register");
  const person = await newPage(t, browser, PHONE);
  await person.goto(url);
  await screenshot(person, "sign-in-phone");
  await signIn(person, url, TOKENS.ann);
  await screenshot(person, "secret-phone");
  assert.equal(await person.getByLabel("Choose a password").getAttribute("type"), "password");
  await register(person, "taken");
  assert.equal(await person.getByRole("alert").innerText(), "taken is taken.");
  assert.equal(await person.getByLabel("Your email address").inputValue(), "ann@shop.test");
  assert.equal(await person.getByLabel("Choose a password").inputValue(), "");
  const round = await person.locator("[name=round]").inputValue();
  assert.doesNotMatch(Buffer.from(round, "base64url").toString(), /ann@shop\.test/);
  assert.doesNotMatch(await person.content(), /correct horse/);
  await screenshot(person, "wrong-answer-phone");
  await register(person);
  assert.equal(callsOf(host, "create_account").at(-1).password, PASSWORD);
  const link = person.getByRole("link", { name: "Open the link" });
  assert.equal(await link.getAttribute("href"), `https://provider.example/authorise?ticket=${TICKET}`);
  assert.equal(await person.getByRole("button", { name: "Authorise" }).count(), 0);
  await screenshot(person, "link-phone");
  assert.ok(await fitsTheScreen(person));
});

test("every kind of field is answered, markup stays text, and hidden data stays hidden", async (t) => {
  const markup = `<img src=x onerror="document.title='run'"></form><script>throw 1</script>\u202e${"w".repeat(200)}`;
  const { instance } = await agent.call("claim_start", { text: markup });
  await server.send(`/instances/${instance}/score`, { token: TOKENS.host, body: { points: 93 } });
  const manager = await signedIn(t, TOKENS.manager, inbox, PHONE);
  const staysText = async () => {
    // A prompt escapes the quotes in a value.
    assert.ok((await shown(manager)).replaceAll('\\"', '"').includes(markup.replace("\u202e", "\\u{202e}")));
    assert.equal(await manager.locator("img:not(.graph img), script:not([src])").count(), 0);
    assert.ok(await fitsTheScreen(manager));
  };
  await staysText();
  await manager.goto(`${inbox}/${instance}`);
  await staysText();
  assert.match(await shown(manager), /Risk\s+93/);
  await press(manager, "Decide");
  await staysText();
  await screenshot(manager, "fields-phone");
  await manager.getByLabel("Amount").fill("12.345");
  await manager.getByLabel("Receipt").check();
  await manager.getByLabel("Witness").check();
  await manager.getByLabel("Transfer").check();
  await manager.getByLabel("Remark").fill("one\n</textarea>two");
  await manager.getByLabel("Floor").selectOption("7");
  await press(manager, "Send");
  assert.equal(await manager.getByLabel("Amount").getAttribute("aria-invalid"), "true");
  await manager.getByLabel("Amount").fill("12.34");
  await manager.getByLabel("Account").fill("0042");
  await press(manager, "Send");
  await screenshot(manager, "decided-phone");
  const { note, ...decided } = (await agent.call("vsm_status", { instance })).data;
  assert.deepEqual(decided, {
    amount: 12.34,
    urgency: "Low",
    proofs: ["Receipt", "Witness"],
    payout: { kind: "Transfer", account: "0042" },
    remark: "one\n</textarea>two",
    due: null,
    floor: 7,
  });

  const person = await signedIn(t, TOKENS.ann, `${inbox}/${instance}`);
  assert.match(await shown(person), /Score/);
  assert.doesNotMatch(await shown(person), /Risk|Points/);
  await press(person, "Collect");
  await person.getByLabel("Your PIN").fill("pin-4711");
  await press(person, "Send");
  assert.match(await shown(person), /Collect 12\.34 now\?/);
  await press(person, "Yes, go ahead");
  assert.deepEqual(callsOf(vault, "unlock"), [{ pin: "pin-4711", amount: 12.34 }]);
});

test("another site can neither post a form nor frame a page", async (t) => {
  const request = await requested("forged");
  const url = `${inbox}/${request.instance}`;
  const manager = await signedIn(t, TOKENS.manager, url);
  const form = await manager.locator("form", { hasText: "Approve" }).evaluate((form) => form.innerHTML);
  const other = createServer((_, response) => {
    response.setHeader("content-type", "text/html");
    response.end(`<iframe src="${url}"></iframe><form method="post" action="${url}">${form}</form>`);
  });
  await once(other.listen(0, "127.0.0.1"), "listening");
  t.after(() => other.close().closeAllConnections());
  // Even one on the same host, which the cookie goes to, and that has got hold of the form.
  await manager.goto(`http://127.0.0.1:${other.address().port}`);
  assert.equal(await manager.frames()[1].getByText("Requested").count(), 0);
  await press(manager, "Approve");
  assert.match(await manager.content(), /not allowed/);

  // And from a browser that says nothing of where a request comes from.
  const [{ name, value, httpOnly, sameSite }] = await manager.context().cookies();
  assert.deepEqual([httpOnly, sameSite], [true, "Lax"]);
  const anothersToken = await (await signedIn(t, TOKENS.manager)).locator("[name=csrf]").inputValue();
  const [path, step] = [new URL(url).pathname, `call=approve&revision=${request.revision}`];
  const headers = { cookie: `${name}=${value}` };
  for (const body of [step, `${step}&csrf=`, `${step}&csrf=${anothersToken}`]) {
    assert.equal((await server.send(path, { headers, body })).status, 403);
  }
  assert.equal((await server.send(`${path}?${step}`, { headers })).status, 200);
  assert.equal(await stateOf(request), "Requested");
});

test("only a person's own credential opens the pages, until they sign out", async (t) => {
  const page = await signedIn(t, TOKENS.annsAgent);
  assert.match(await page.getByRole("alert").innerText(), /an agent's/);
  await signIn(page, inbox, "no such token");
  assert.match(await page.getByRole("alert").innerText(), /not known/);
  assert.deepEqual(await page.context().cookies(), []);
  assert.equal((await server.send("/inbox", { token: TOKENS.annsAgent })).status, 403);
  assert.equal((await server.send("/inbox", { token: TOKENS.ann })).status, 200);
  const led = await server.send("/inbox/sign-in", { body: `credential=${TOKENS.ann}&next=//other.test` });
  assert.equal(led.headers.location, "/inbox");

  await signIn(page, inbox, TOKENS.ann);
  const [{ name, value }] = await page.context().cookies();
  const open = async (cookie, path = "/inbox") =>
    (await server.send(path, { headers: { cookie: `${name}=${cookie}` } })).status;
  const altered = Buffer.from(value, "base64url");
  altered[altered.length >> 1] ^= 1;
  assert.equal(await open(altered.toString("base64url")), 401);
  assert.deepEqual([await open(value), await open(value, "/mcp")], [200, 401]);
  await press(page, "Sign out");
  assert.equal(await open(value), 401);
});

test("a session holds on another server of the store, unless its token is withdrawn there", async (t) => {
  const [ann, bob] = [await signedIn(t, TOKENS.ann), await signedIn(t, TOKENS.bob)];
  const replica = await serve(workspace, AUTH.replace(TOKENS.bob, `${TOKENS.bob}-2`) + host.bindings, REFUND);
  assert.equal((await ann.goto(`${replica.origin}/inbox`)).status(), 200);
  assert.equal((await bob.goto(`${replica.origin}/inbox`)).status(), 401);
});

test("without [auth], a person signs in with a code that works once", async (t) => {
  const workspace = new Workspace(t);
  const server = await serve(workspace, host.bindings, REFUND);
  const page = await newPage(t, browser, DESK);
  assert.equal((await page.goto(server.origin)).status(), 401);
  const own = await workspace.output("login", "--store", workspace.store);
  const link = `${server.origin}/inbox/sign-in?code=${own.trim()}`;
  await page.goto(link);
  await page.goto(link);
  await press(page, "Sign in");
  assert.match(await page.locator("header").innerText(), /local · user/);
  await press(page, "Sign out");
  await page.goto(link);
  await press(page, "Sign in");
  assert.match(await page.getByRole("alert").innerText(), /used already/);

  const code = await workspace.output(
    "login",
    "--caller",
    "mia",
    "--role",
    "manager",
    "--store",
    workspace.store,
  );
  await signIn(page, inbox, code);
  assert.match(await page.getByRole("alert").innerText(), /not known/);
  await signIn(page, server.origin, code);
  assert.match(await page.locator("header").innerText(), /mia · manager/);
  assert.equal((await workspace.run("login", "--role", "agent", "--store", workspace.store)).status, 2);
});

test("over stdio, --inbox serves the pages and the host's calls, and no MCP", async (t) => {
  const workspace = new Workspace(t);
  const config = workspace.write("vsm.toml", AUTH + host.bindings);
  const agent = await connect(workspace, "legacy", { args: [REFUND, "--inbox", "0", "--config", config] });
  const started = await agent.call("refund_start", { order_id: "A1" });
  await agent.step(started, "refund_request", { amount: 70, reason: "Damaged" });
  const [origin] = await eventually(() => agent.log().match(/http\S+(?=\/inbox)/));
  const manager = await signedIn(t, TOKENS.manager, `${origin}/inbox/${started.instance}`);
  await press(manager, "Reject");
  const headers = { authorization: `Bearer ${TOKENS.host}` };
  assert.equal(
    (await (await fetch(`${origin}/instances/${started.instance}`, { headers })).json()).state,
    "Open",
  );
  assert.equal((await fetch(`${origin}/mcp`, { method: "POST", headers })).status, 404);
});
