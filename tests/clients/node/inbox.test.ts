// A manager's and an operator's work in the inbox, on a desktop and on a phone. Everyone has a JWT from an issuer on loopback.

import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "./support/agent.ts";
import { DESK, inspect, launch, newPage, PHONE, slowDown } from "./support/browser.ts";
import { press, register, signIn } from "./support/inbox.ts";
import { CLAIM, callsOf, exampleHost, LINK_ACCOUNT, PURCHASE, REFUND, TICKET } from "./support/machines.ts";
import { AUTH, mock, serve, TOKENS } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const browser = await launch({ after });
const shown = (page) => page.locator("main").innerText();
const asked = (page) => page.locator("#items .asks").allInnerTexts();
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

async function follow(page, name) {
  const loaded = page.waitForEvent("load");
  await page.getByRole("link", { name }).first().click();
  await loaded;
}

/** A server of its own, with the issuer, a link's provider, and a host that is as slow or as broken as it is told. */
async function office(t, screen) {
  const workspace = new Workspace(t);
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const issuer = await mock(workspace, {
    keys: () => ({ keys: [{ ...publicKey.export({ format: "jwk" }), kid: "k" }] }),
  });
  const token = (sub, scope) => {
    const claims = { iss: issuer.origin, aud: "vsm", sub, scope, exp: Math.floor(Date.now() / 1000) + 3600 };
    const message = `${encode({ alg: "EdDSA", kid: "k" })}.${encode(claims)}`;
    return `${message}.${sign(null, Buffer.from(message), privateKey).toString("base64url")}`;
  };
  const shop = { answer: () => ({ number: "P-1", depot: "NorthYard" }) };
  const [host, other] = [
    await exampleHost(workspace),
    await mock(workspace, { place: () => shop.answer(), unlock: () => null }),
  ];
  const provider = createServer(async (request, response) => {
    const returned_ticket = new URL(request.url, "http://provider").searchParams.get("ticket");
    const pending = JSON.parse((await server.send("/pending", { token: token("provider", "host") })).text);
    const step = pending.find(({ url }) => url?.endsWith(returned_ticket));
    const path = `/instances/${step?.instance}/authorise?revision=${step?.revision}`;
    const { status } = await server.send(path, {
      token: token("provider", "host"),
      body: { returned_ticket, allowed: true },
    });
    response.end(`Reported: ${status}`);
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  workspace.after(() => provider.close().closeAllConnections());
  const linking = readFileSync(LINK_ACCOUNT, "utf8").replace(
    "https://provider.example",
    `http://127.0.0.1:${provider.address().port}`,
  );
  const roles = ["agent", "user", "manager", "director", "host"].map((role) => `${role} = "${role}"`);
  const auth = `[auth.jwt]\nissuer = "${issuer.origin}"\nkeys = "${issuer.origin}/keys"\naudience = "vsm"\nroles = { ${roles} }\n`;
  const server = await serve(
    workspace,
    auth + host.bindings + other.bindings,
    REFUND,
    PURCHASE,
    CLAIM,
    workspace.write("link.vsm", linking),
  );
  const agent = await connect(workspace, "modern", { url: server.url, token: token("ann", "agent") });
  const purchase = (what, cost) => agent.call("purchase_start", { what, cost });
  return {
    agent,
    shop,
    purchase,
    orders: () => callsOf(other, "place"),
    async as(name, role, path = "/inbox") {
      const page = await newPage(t, browser, screen);
      await signIn(page, new URL(path, server.origin).href, token(name, role));
      return page;
    },
    async refund(order_id, amount, reason = "NotReceived") {
      return agent.step(await agent.call("refund_start", { order_id }), "refund_request", { amount, reason });
    },
    /** Gives the call that waits for ann's yes. */
    async ordered(what, cost, depot = "HQ-2") {
      const { instance } = await purchase(what, cost);
      for (const name of ["mia", "max"])
        await server.send(`/instances/${instance}/approve`, { token: token(name, "manager"), body: {} });
      return agent.call("purchase_order", { instance, revision: 3, depot });
    },
  };
}

for (const [device, screen] of Object.entries({ desk: DESK, phone: PHONE })) {
  describe(`on a ${device}`, () => {
    test("sixty refunds are told apart, searched, filtered, sorted and paged", async (t) => {
      const { as, refund, purchase } = await office(t, screen);
      for (let number = 1; number <= 60; number++)
        await refund(`A${number}`, 51 + ((number * 7) % 29), number === 40 ? "Damaged" : undefined);
      await purchase("chairs", 900);
      const page = await as("mia", "manager");
      await inspect(page, `${device}-list`);
      const pages = [await asked(page)];
      assert.equal(pages[0][0], "Approve or reject ann's refund: order A1, amount 58.00");
      while (await page.getByRole("link", { name: "Next" }).count()) {
        await follow(page, "Next");
        pages.push(await asked(page));
      }
      assert.deepEqual([pages.map((each) => each.length), new Set(pages.flat()).size], [[25, 25, 11], 61]);
      assert.equal(pages[2].at(-1), 'May we spend 900.00 on "chairs"?');
      await follow(page, "Previous");
      assert.deepEqual(await asked(page), pages[1]);

      const find = async (search, only, order) => {
        await page.getByRole("searchbox").fill(search);
        await page.getByLabel("Show").selectOption({ label: only });
        await page.getByLabel("Order", { exact: true }).selectOption({ label: order });
        await press(page, "Find");
        return (await asked(page)).join("\n");
      };
      assert.match(await find("DAMAGED ann", "Everything", "Oldest first"), /^[^\n]*order A40,[^\n]*$/);
      assert.match(await find("", "Purchase: Asked", "Oldest first"), /^May we spend[^\n]*$/);
      assert.match(await find("", "Refund", "Newest first"), /^.*A60,.*\n.*A59,/);
      assert.match(
        await find("", "Everything", "Largest sum first"),
        /^.*900\.00.*\n.*79\.00\n.*79\.00\n.*78\.00/,
      );
      assert.equal(await find("7741", "Everything", "Oldest first"), "");
    });

    test("the list keeps itself up to date, and has only what the person can still act on", async (t) => {
      const { as, purchase } = await office(t, screen);
      const [mia, max] = [await as("mia", "manager"), await as("max", "manager")];
      const markup = "<img src=x onerror=alert(1)>";
      await purchase(markup, 20);
      await follow(mia, markup);
      await mia.getByLabel("Your reason").fill("Cheap <b>enough</b>");
      await press(mia, "Approve");
      assert.deepEqual(await mia.locator("main button").allInnerTexts(), ["Reject"]);
      await follow(mia, "Back to the inbox");
      assert.deepEqual(await asked(mia), []);
      await follow(mia, "Decided");
      assert.match(
        await shown(mia),
        /mia chose Approve\s+May we spend 20\.00 on "<img.*Reason: Cheap <b>enough<\/b>/s,
      );

      await follow(max, markup);
      await press(max, "Reject");
      assert.match(await max.getByRole("status").innerText(), /You chose Reject\. It is now in Dropped/);
      assert.equal(await max.locator(".good").count(), 0);
      await mia.getByText("max chose Reject").waitFor();
      assert.equal(await mia.locator("main :is(img, b)").count(), 0);
      await inspect(mia, `${device}-decided`);
      await mia.context().setOffline(true);
      await mia.getByText("may be out of date").waitFor();
    });

    test("an item has its question and values before the buttons, and its place on the graph", async (t) => {
      const { as, refund } = await office(t, screen);
      const page = await as("mia", "manager", `/inbox/${(await refund("A1", 70)).instance}`);
      assert.match(
        await page.locator("form.ask").innerText(),
        /^Approve or reject ann's refund\s+Order\s+A1\s+Amount\s+70\.00\s+Reason\s+Not received.*Approve\s+Reject$/s,
      );
      const graph = page.getByRole("img", { name: "The states of Refund. It is in Requested." });
      assert.match(
        atob((await graph.getAttribute("src")).split(",")[1]),
        />Requested<\/text><text[^>]*>it is here</,
      );
      assert.ok(await graph.evaluate((image) => image.naturalWidth > 0));
      await inspect(page, `${device}-item`);
      await page.emulateMedia({ colorScheme: "dark" });
      await inspect(page, `${device}-item-dark`);
    });

    test("the history says who answered each question and how, and a no is not green", async (t) => {
      const { as, ordered, orders } = await office(t, screen);
      const waiting = await ordered("desks", 5000);
      const [ann, dora] = [await as("ann", "user", waiting.url), await as("dora", "director")];
      assert.match(await shown(ann), /Order "desks" for 5000\.00, to HQ-2\?/);
      await press(ann, "Yes, go ahead");
      assert.match(await shown(ann), /Your answer is recorded/);
      await follow(dora, "Allow 5000.00, at a risk of 7741?");
      await inspect(dora, `${device}-approval`);
      await dora.getByLabel("Your reason").fill("Not this year.");
      await press(dora, "No");
      assert.match(await shown(dora), /You said no.*dora said no/s);
      assert.equal(await dora.locator(".good, .yes").count(), 0);
      await inspect(dora, `${device}-no`);
      await ann.reload();
      assert.match(
        await ann.locator(".history").innerText(),
        /ann said yes\s+as user, in the inbox.*dora said no\s+as director, in the inbox.*Reason: Not this year\..*max as manager/s,
      );
      assert.doesNotMatch(await ann.content(), /7741/);
      await inspect(ann, `${device}-history`);
      assert.deepEqual(orders(), []);
    });

    test("with a slow host and a slow network, a double click, a reload and Back all show what happened", async (t) => {
      const { as, ordered, orders, shop } = await office(t, screen);
      const waiting = await ordered("lamps", 30, "NorthYard");
      const [page, late] = [await as("ann", "user", waiting.url), await as("ann", "user", waiting.url)];
      assert.match(await shown(page), /to North yard\?/);
      const [slow, receipt] = [Promise.withResolvers(), shop.answer()];
      shop.answer = () => slow.promise;
      await slowDown(page, 400);
      await page.getByRole("button", { name: "Yes, go ahead" }).evaluate((button) => {
        button.click();
        setTimeout(() => button.click(), 900);
      });
      await page.getByRole("heading", { name: "Working on it" }).waitFor();
      await sleep(1500);
      slow.resolve(receipt);
      await page.getByText("Done.").waitFor();
      const outcome = /Done\.\s+Result\s+Number\s+P-1\s+Depot\s+North yard.*ann said yes/s;
      assert.match(await shown(page), outcome);
      await inspect(page, `${device}-done`);
      assert.equal((await page.reload()).status(), 200);
      assert.match(await shown(page), outcome);
      await page.goBack();
      await page.getByText("ann said yes").first().waitFor();
      assert.equal(await page.locator("main button").count(), 0);
      await press(late, "No");
      assert.match(await late.getByRole("alert").innerText(), /too late/);
      assert.deepEqual(orders(), [{ sum: 30 }]);
    });

    test("a form keeps every field and what was typed, shows all its mistakes, and outlasts them", async (t) => {
      const { as, agent } = await office(t, screen);
      const { instance } = await agent.call("claim_start", { text: "a dent" });
      const page = await as("mia", "manager", `/inbox/${instance}`);
      await press(page, "Decide");
      assert.match(await shown(page), /A number from 0\.00 to 900\.00, with at most 2 decimals\./);
      await page.getByLabel("Amount").fill("lots");
      await page.getByLabel("Photo").check();
      await page.getByLabel("Remark").fill("as agreed");
      await press(page, "Send");
      assert.deepEqual(await page.getByRole("alert").getByRole("link").allInnerTexts(), ["Amount", "Payout"]);
      await page.getByLabel("Transfer").check();
      await press(page, "Send");
      for (const amount of ["901", "-1", "1.001", "1,5"]) {
        await page.getByLabel("Amount").fill(amount);
        await page.getByLabel("Account").fill("9".repeat(35));
        await press(page, "Send");
        assert.match(
          await page.getByRole("alert").innerText(),
          /Amount: this must be a number from.*Account: this must be from 1 to 34 characters/s,
        );
        assert.equal(await page.getByLabel("Amount").inputValue(), amount);
      }
      await page.reload();
      await inspect(page, `${device}-mistakes`);
      assert.deepEqual(
        [await page.getByLabel("Remark").inputValue(), await page.getByLabel("Photo").isChecked()],
        ["as agreed", true],
      );
      await page.getByLabel("Amount").fill("15");
      await page.getByLabel("Cash").check();
      await press(page, "Send");
      const { amount, payout, proofs, remark } = (await agent.call("vsm_status", { instance })).data;
      assert.deepEqual([amount, payout, proofs, remark], [15, { kind: "Cash" }, ["Photo"], "as agreed"]);
      await page.goBack();
      await page.getByText("Decided").first().waitFor();
      assert.equal(await page.getByRole("button", { name: "Send" }).count(), 0);
    });

    test("a link leads to its provider, whose report takes the item off the list", async (t) => {
      const { as, agent } = await office(t, screen);
      const { url } = await agent.step(await agent.call("link_account_start"), "link_account_register");
      const page = await as("ann", "user", url);
      await register(page);
      const list = await as("ann", "user");
      assert.match((await asked(list)).join(), /^Authorise ann's link account/);
      await inspect(page, `${device}-link`);
      const [provider] = await Promise.all([
        page.waitForEvent("popup"),
        page.getByRole("link", { name: "Open the link" }).click(),
      ]);
      await provider.getByText("Reported: 200").waitFor();
      assert.ok(provider.url().endsWith(TICKET));
      await eventually(async () => !(await asked(list)).join().includes("Authorise"));
    });

    test("an operator sees instances by state, settles a doubt, and reads the journal", async (t) => {
      const { as, ordered, refund, shop, agent } = await office(t, screen);
      await refund("A1", 70);
      const waiting = await ordered("rugs", 40);
      shop.answer = () => Promise.reject(new Error("broken"));
      const ann = await as("ann", "user", waiting.url);
      await press(ann, "Yes, go ahead");
      assert.match(await shown(ann), /Its outcome is unknown/);
      assert.match(await shown(await as("mia", "manager", "/inbox/operations")), /Nothing here for you/);

      const page = await as("olga", "host");
      await follow(page, "Operations");
      assert.match(
        await shown(page),
        /Did place happen for ann\?.*Sum\s+40\.00.*Purchase\s+Granted\s+1\s+Refund\s+Requested\s+1/s,
      );
      await inspect(page, `${device}-operations`);
      await page.getByLabel("its result").fill("P-9");
      await press(page, "It happened");
      assert.match(await page.getByRole("alert").innerText(), /expected/);
      assert.equal(await page.getByLabel("its result").inputValue(), "P-9");
      await page.getByLabel("its result").fill('{"number": "P-9", "depot": "HQ-2"}');
      await press(page, "It happened");
      assert.match(await shown(page), /Settled: it happened\..*None\./s);
      assert.equal((await agent.call("vsm_status", { instance: waiting.instance })).state, "Placed");
      await follow(page, "Placed");
      await follow(page, "Purchase of ann");
      assert.match(
        await page.locator(".history").innerText(),
        /settled by olga.*Doubt.*answered 500.*begun.*waits for an answer.*Start/s,
      );
      await inspect(page, `${device}-journal`);
    });
  });
}

test("an answer counts for the question that stood beside it, a cleared field stays clear, and a reason outlasts a refusal", async (t) => {
  const workspace = new Workspace(t);
  const machine = `machine Closing; role manager; enum Account { Trial, Live } query is_late() -> Bool;
    var wiped: Option<Account> = None; var note: Text = "none"; state Open; start -> Open;
    transition sign: Open by manager { require !is_late() else "Too late."; }
    transition close(account: Account, #[prompt("Also wipe {account}?")] wipe: Bool, remark: Text = "hello"): Open by manager {
      note = remark;
      if wipe { wiped = Some(account); }
    }`;
  const { bindings } = await mock(workspace, { is_late: () => true });
  const server = await serve(workspace, AUTH + bindings, workspace.write("closing.vsm", machine));
  const agent = await connect(workspace, "modern", { url: server.url, token: TOKENS.annsAgent });
  const { instance } = await agent.call("closing_start", {});
  const data = async () => (await agent.call("vsm_status", { instance })).data;
  const page = await newPage(t, browser, DESK);
  await signIn(page, `${server.origin}/inbox/${instance}`, TOKENS.manager);
  await page.getByLabel("Your reason").fill("checked twice");
  await press(page, "Sign");
  assert.match(await shown(page), /Too late/);
  assert.equal(await page.getByLabel("Your reason").inputValue(), "checked twice");
  await press(page, "Close");
  await page.getByLabel("Trial", { exact: true }).check();
  await page.getByLabel("Remark").fill("");
  await press(page, "Send");
  await page.getByLabel("Also wipe Trial?").check();
  await page.getByLabel("Live", { exact: true }).check();
  await press(page, "Send");
  assert.match(await shown(page), /has changed with your answers.*Also wipe Live\?/s);
  assert.deepEqual(await data(), { wiped: null, note: "none" });
  await press(page, "Send");
  assert.deepEqual(await data(), { wiped: "Live", note: "" });
});
