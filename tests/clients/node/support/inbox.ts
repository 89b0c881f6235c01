// What a person does on vsm's pages.

import type { Page } from "playwright-core";

export const PASSWORD = "correct horse & battery é";

export async function press(page: Page, name: string): Promise<void> {
  const loaded = page.waitForEvent("load");
  await page.getByRole("button", { name, exact: true }).click();
  await loaded;
  await page.getByRole("heading", { name: "Working on it" }).waitFor({ state: "detached" });
  await page.waitForLoadState();
}

export async function signIn(page: Page, url: string, credential: string): Promise<void> {
  await page.goto(url);
  await page.getByLabel(/^Your (token|code)$/).fill(credential);
  await press(page, "Sign in");
}

/** Fills in the form of link_account.vsm. */
export async function register(page: Page, handle = "ann", password = PASSWORD): Promise<void> {
  await page.getByLabel("Choose a handle").fill(handle);
  await page.getByLabel("Your email address").fill("ann@shop.test");
  await page.getByLabel("Choose a password").fill(password);
  await page.getByLabel("Do you accept the terms?").check();
  await press(page, "Send");
}
