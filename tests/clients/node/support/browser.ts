// The Chromium on `PATH`, driven by Playwright.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { PATIENCE, type Scope } from "./workspace.ts";

export const DESK: BrowserContextOptions = { viewport: { width: 1000, height: 700 } };
export const PHONE: BrowserContextOptions = {
  viewport: { width: 375, height: 667 },
  isMobile: true,
  hasTouch: true,
};

/** Starting a browser is slow, so a file shares one: `await launch({ after })`. */
export async function launch(scope: Scope): Promise<Browser> {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find((path) => existsSync(path));
  assert.ok(executablePath, "there is no `chromium` on PATH; install it");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
    timeout: PATIENCE,
  });
  scope.after(() => browser.close());
  return browser;
}

/** A page with cookies of its own. An exception that its scripts do not catch fails the test. */
export async function newPage(
  scope: Scope,
  browser: Browser,
  options?: BrowserContextOptions,
): Promise<Page> {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const errors: Error[] = [];
  page.on("pageerror", (error) => errors.push(error));
  scope.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  return page;
}

/** Saves `NAME.png` for a person to look at, if `VSM_SCREENSHOTS` names a folder. */
export async function screenshot(page: Page, name: string): Promise<void> {
  const folder = process.env.VSM_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
}

/** Fails if axe-core finds something serious, or the page is wider than the screen. It also takes a screenshot. */
export async function inspect(page: Page, name: string): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run()");
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${name}: ${id} at ${nodes[0].html.slice(0, 200)}`),
    [],
  );
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize()?.width);
  await screenshot(page, name);
}

/** Delays each of the page's requests by so many milliseconds. */
export async function slowDown(page: Page, latency: number): Promise<void> {
  const session = await page.context().newCDPSession(page);
  await session.send("Network.enable");
  await session.send("Network.emulateNetworkConditions", {
    offline: false,
    latency,
    downloadThroughput: 100_000,
    uploadThroughput: 50_000,
  });
}
