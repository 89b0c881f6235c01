// The page that `vsm graph --format html` writes, in a browser.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { inspect, launch, PHONE, screenshot } from "./support/browser.ts";
import { HOSTILE, layoutFaults, open, PANEL_BUG, SPECIMENS } from "./support/pictures.ts";
import { ROOT, VSM, Workspace } from "./support/workspace.ts";

const browser = await launch({ after });
const workspace = new Workspace({ after });

async function review(t, args, options) {
  const html = await workspace.output("graph", ...args, "--format=html");
  return open(t, browser, workspace.write("review.html", html), options);
}

const unfold = (page) =>
  page
    .locator("details:not(.tool)")
    .evaluateAll((all) => all.map((each) => each.toggleAttribute("open", true)));
const text = async (page, selector) => (await page.locator(selector).innerText()).replace(/\s+/g, " ");
const items = (page, selector) =>
  page.locator(`#canvas ${selector}[data-item]`).evaluateAll((all) => all.map((each) => each.dataset.item));

test("a click or a key shows the source, in which names lead on", async (t) => {
  const page = await review(t, [SPECIMENS.refund]);
  await page.click('#canvas [data-item="state:Requested"]');
  assert.equal(await text(page, "#inspector"), "state Requested { amount: Money, reason: Reason }");
  await page.press('#canvas [data-item="transition:pay"]', "Enter");
  assert.match(await text(page, "#inspector .outline"), /^pay by agent .* runs send_refund/);
  assert.match(
    await text(page, "#inspector pre"),
    /^\/\/\/ Send the approved .* transition pay: .* reply receipt; }$/,
  );
  await page.click("#inspector pre a:text('send_refund')");
  assert.match(await text(page, "#inspector"), /^effect send_refund\(.* revoke Approval; };$/);
  const dangling = await page.evaluate(() =>
    [...document.links]
      .map((each) => each.getAttribute("href"))
      .filter((to) => !document.getElementById(to.slice(1))),
  );
  assert.deepEqual(dangling, []);
});

test("a counterexample is stepped through on the graph", async (t) => {
  const page = await review(t, [PANEL_BUG]);
  await page.getByRole("link", { name: "invariant running_has_no_result" }).click();
  await page.getByRole("button", { name: "Step through the counterexample" }).click();
  assert.deepEqual(await items(page, ".now"), ["state:ColumnDetail", "transition:start"]);
  assert.ok(await page.isDisabled("#previous"));
  for (const call of ["open_sql_editor", "run_query", "query_complete", "run_query"]) {
    await page.click("#next");
    assert.deepEqual(await items(page, ".now"), ["state:SqlEditor", `transition:${call}`]);
  }
  assert.equal(await text(page, "#position"), "Step 5 of 5");
  assert.ok(await page.isDisabled("#next"));
  assert.match(
    await text(page, "[aria-current]"),
    /fault: breaks invariant running_has_no_result.* running true/,
  );
  await screenshot(page, "review-counterexample");
  await page.click("#previous");
  assert.match(
    await text(page, "[aria-current]"),
    /^query_complete\(.*\) by host Now in SqlEditor .* running false/,
  );
  await page.selectOption("#runs", "");
  assert.deepEqual(await items(page, ":is(.now, .past)"), []);
});

test("a witness is stepped through to the state that it reaches", async (t) => {
  const page = await review(t, [SPECIMENS.refund]);
  await page.selectOption("#runs", { label: "A run that meets reachable fully_refunded" });
  assert.match(await text(page, "[aria-current]"), /^start\(.* Now in Open .*find_order.* gives /);
  await page.locator(".steps:visible button").last().click();
  assert.deepEqual(await items(page, ".now"), ["state:Closed", "transition:close"]);
  assert.deepEqual(
    (await items(page, ".card.past")).sort(),
    ["approve", "pay", "request", "start"].map((name) => `transition:${name}`),
  );
});

test("a given run is open from the first, with its refusals", async (t) => {
  const steps = workspace.write("steps.jsonl", '{"call": "start"}\n{"call": "apply"}\n');
  const page = await review(t, [SPECIMENS.deploy, "--trace", steps]);
  await page.click("#next");
  assert.match(await text(page, "[aria-current]"), /^apply by agent refused: .* Now in Choosing/);
});

test("it says who can do what", async (t) => {
  const page = await review(t, [SPECIMENS.refund]);
  await unfold(page);
  const own = await page.locator("#can li > .name").allInnerTexts();
  assert.deepEqual(own, ["start", "request", "withdraw", "pay", "close"]);
  const cannot = await text(page, "#cannot");
  assert.doesNotMatch(cannot, /by a step of its own/);
  assert.match(cannot, /Take the step approve: only manager can\./);
  assert.match(
    cannot,
    /Have send_refund run, .* all of these hold: .* refunded \+ sum <= AUTO_LIMIT \|\| Approval\(sum\)/,
  );
  assert.match(await text(page, ".causes"), /^the agent, with pay from Approved, to Open\./);
  assert.deepEqual(await page.locator(".contract .badge").allInnerTexts(), ["proved", "proved", "proved"]);
});

test("each verdict is that of `vsm check`", async (t) => {
  const page = await review(t, [PANEL_BUG]);
  await unfold(page);
  const [{ properties }] = JSON.parse((await workspace.run("check", PANEL_BUG, "--json")).stdout).machines;
  const rows = (await page.locator(".verdicts > li").allInnerTexts()).map((row) => row.replace(/\s+/g, " "));
  const stated = properties.filter(({ kind }) => kind !== "range");
  assert.equal(stated.length, 2);
  for (const { kind, name, verdict, trace } of stated) {
    const expected = new RegExp(`^${verdict} ${kind} ${name} .* by a run of ${trace.length} steps`);
    assert.ok(
      rows.some((row) => expected.test(row)),
      rows.join("\n"),
    );
  }
  assert.doesNotMatch(await text(page, "#cannot"), /running_has_no_result/);
});

test("the tools are those that a server lists", async (t) => {
  const page = await review(t, [SPECIMENS.deploy]);
  const client = new Client({ name: "test", version: "1" });
  const args = ["serve", SPECIMENS.deploy, "--store=memory"];
  await client.connect(
    new StdioClientTransport({ command: VSM, args, env: workspace.environment, stderr: "ignore" }),
  );
  t.after(() => client.close());
  await page.getByRole("link", { name: "Tools", exact: true }).click();
  const shown = [];
  for (const tool of await page.locator(".tool").all()) {
    await tool.locator("summary").click();
    const [name, description, schema] = await tool.locator("code, span, pre").allInnerTexts();
    shown.push({ name, description, inputSchema: JSON.parse(schema) });
  }
  const { tools } = await client.listTools();
  assert.deepEqual(
    shown,
    tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })),
  );
});

test("awkward text stays text", async (t) => {
  const page = await review(t, [HOSTILE]);
  assert.match(await text(page, ".lead"), /^"Quoted"; <b>bold<\/b> & <\/title><\/style><\/script><script>/);
  await page.click('#canvas [data-item="transition:確認"]');
  assert.match(await text(page, "#inspector pre"), /^transition 確認\(数量: Größe\)/);
  assert.equal(await page.locator("script").count(), 1);
  assert.equal(await page.locator("img, i").count(), 0);
  assert.equal(await page.evaluate(() => window.injected), undefined);
});

test("the airline opens on one screen, with a graph of names", async (t) => {
  const page = await review(t, [SPECIMENS.airline]);
  const { y, height } = await page.locator(".opening").boundingBox();
  assert.ok(y + height <= page.viewportSize().height, `${y + height}`);
  assert.ok((await page.evaluate(() => document.documentElement.scrollHeight)) < 1500);
  assert.deepEqual(
    (await page.locator("#canvas text").allTextContents()).filter((label) => !/^[\w ]+$/.test(label)),
    [],
  );
  await inspect(page, "review-opening");
  await page.getByRole("link", { name: "Effects", exact: true }).click();
  await page.getByText("Who can cause it").first().waitFor();
  await inspect(await review(t, [SPECIMENS.airline], PHONE), "review-opening-phone");
});

test("a gate has a table of its tools against its rules", async (t) => {
  const machine = workspace.write(
    "mail.vsm",
    `machine Mail; role manager; query read(id: Text) -> Text; effect send(to: Text); effect wipe();
    var has_read: Bool = false; state Open; start -> Open; offer read, send, wipe;
    /// Reading taints.
    rule taint on read then { has_read = true; };
    rule leak on send require !has_read else "No." confirm by manager "Send to {to}?";`,
  );
  const page = await review(t, [machine]);
  const rows = await page
    .locator("#rules tr")
    .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));
  assert.deepEqual(rows, [
    ["Tool", "Kind", "taint", "leak"],
    ["read", "reads", "remembers", ""],
    ["send", "acts", "", "may ask manager, may refuse"],
    ["wipe", "acts, with no rule", "", ""],
  ]);
  const office = join(ROOT, "machines/office/office.vsm");
  await inspect(await review(t, [office]), "review-gate");
  await inspect(await review(t, [office], PHONE), "review-gate-phone");
});

test("on a phone, a fault is in view with its doc comment, its values and its source", async (t) => {
  const machine = workspace.write(
    "tab.vsm",
    `machine Tab; var owed: 0..=99 = 0; var rounds: 0..=99 = 0; state Open; start -> Open;
    /// Nobody owes more than ten.
    invariant small: owed <= 10;
    transition round(price: 1..=9): Open { require owed < 10 && rounds < 9; owed += price; rounds += 1; }`,
  );
  const page = await review(t, [machine], PHONE);
  assert.match(await text(page, ".problems"), /invariant small Nobody owes more than ten\./);
  await page.selectOption("#runs", { index: 1 });
  while (await page.isEnabled("#next")) await page.click("#next");
  assert.match(await text(page, "[aria-current]"), /“Nobody owes more than ten\.” fault: .* owed \d+/);
  assert.match(await text(page, "#inspector"), /^transition round/);
  for (const part of ["#canvas", "#next", "[aria-current] dl", "#inspector pre"]) {
    const { y, height } = await page.locator(part).boundingBox();
    assert.ok(y >= -1 && y + height <= PHONE.viewport.height, `${part}: ${y} + ${height}`);
  }
  await inspect(page, "review-stepper-phone");
  await unfold(page);
  await inspect(page, "review-unfolded-phone");
});

/** The luminance of the background, and the least contrast that any text has with it, as WCAG defines them. */
function shades() {
  const luminance = (colour) => {
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const paper = luminance(getComputedStyle(document.body).backgroundColor);
  const contrasts = [...document.querySelectorAll("text, p, li, a, span, button")].map((element) => {
    const ink = luminance(getComputedStyle(element)[element.matches("text") ? "fill" : "color"]);
    return (Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05);
  });
  return { paper, contrast: Math.min(...contrasts) };
}

for (const [name, file] of Object.entries(SPECIMENS)) {
  test(`the page of ${name} can be read in both themes, and on a phone`, async (t) => {
    const page = await review(t, [file]);
    await screenshot(page, `review-${name}`);
    await unfold(page);
    assert.deepEqual(await layoutFaults(page), []);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const { paper, contrast } = await page.evaluate(shades);
      assert.equal(paper > 0.5, colorScheme === "light");
      assert.ok(contrast >= 4.5, `${colorScheme}: ${contrast}`);
    }
    await page.setViewportSize(PHONE.viewport);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  });
}
