// The Chromium on `PATH`, driven by Playwright.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { PATIENCE, type Scope } from "./workspace.ts";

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
