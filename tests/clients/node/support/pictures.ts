// Exports of `vsm graph`, opened in a browser that is cut off from the network.

import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { newPage } from "./browser.ts";
import { ROOT, type Scope } from "./workspace.ts";

export const HOSTILE = join(ROOT, "vsm/tests/fixtures/review/hostile.vsm");
export const PANEL_BUG = join(ROOT, "tests/cases/workflows/panel_bug.vsm");

/** The machines on which layout is measured. */
export const SPECIMENS = {
  refund: join(ROOT, "machines/refund.vsm"),
  deploy: join(ROOT, "machines/deploy.vsm"),
  panel_bug: PANEL_BUG,
  sql_panel_bug: join(ROOT, "machines/sql_panel_bug.vsm"),
  thirty_states: join(ROOT, "vsm/tests/fixtures/review/claim.vsm"),
  airline: join(ROOT, "machines/airline/airline.vsm"),
  hostile: HOSTILE,
};

/** Opens a file. A request for anything else is stopped, and fails the test, as does an error in the console. */
export async function open(
  scope: Scope,
  browser: Browser,
  path: string,
  options?: BrowserContextOptions,
): Promise<Page> {
  const page = await newPage(scope, browser, {
    viewport: { width: 1400, height: 900 },
    offline: true,
    ...options,
  });
  const url = pathToFileURL(path).href;
  const complaints: string[] = [];
  await page.route("**", (route) => {
    if (route.request().url() === url) return route.continue();
    complaints.push(`a request for ${route.request().url()}`);
    return route.abort();
  });
  // What the page's own policy blocks never becomes a request, and shows only here.
  page.on("console", (message) => {
    if (message.type() === "error") complaints.push(message.text());
  });
  scope.after(() => assert.deepEqual(complaints, []));
  await page.goto(url);
  return page;
}

/** Every way in which a label of the page's graphs is cut off or covered, as the browser draws it. */
export function layoutFaults(page: Page): Promise<string[]> {
  return page.evaluate(() => {
    const graphs = [...document.querySelectorAll("svg.graph")];
    const faults = graphs.length === 0 ? ["there is no graph"] : [];
    const holds = (outer: DOMRect, inner: DOMRect) =>
      outer.left <= inner.left &&
      inner.right <= outer.right &&
      outer.top <= inner.top &&
      inner.bottom <= outer.bottom;
    const meet = (a: DOMRect, b: DOMRect, slack: number) =>
      Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack &&
      Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
    for (const graph of graphs) {
      const measured = (selector: string) =>
        [...graph.querySelectorAll(selector)].map((element) => ({
          group: element.parentElement as Element,
          name: element.textContent || element.parentElement?.textContent,
          box: element.getBoundingClientRect(),
        }));
      const [texts, frames] = [measured("text"), measured(":is(.node, .card) > rect:first-child")];
      for (const [index, { group, name, box }] of texts.entries()) {
        if (!holds(graph.getBoundingClientRect(), box)) faults.push(`cut off: ${name}`);
        const own = frames.find((frame) => frame.group === group);
        if (own && !holds(own.box, box)) faults.push(`outside its box: ${name}`);
        // The boxes of two rows include leading, in which they may touch.
        const other = texts.slice(index + 1).find((each) => meet(box, each.box, box.height / 4));
        if (other) faults.push(`overlap: ${name} and ${other.name}`);
      }
      for (const [index, a] of frames.entries()) {
        for (const b of frames.slice(index + 1)) {
          // A step that stays in its state is drawn inside that state.
          const isLoop = a.group.matches(".node") && b.group.matches(".card") && holds(a.box, b.box);
          if (!isLoop && meet(a.box, b.box, 0)) faults.push(`overlap: ${a.name} and ${b.name}`);
        }
      }
      for (const line of graph.querySelectorAll<SVGPathElement>("path.line")) {
        const [number, matrix] = [line.parentElement?.dataset.arrow, line.getScreenCTM() ?? undefined];
        const others = texts.filter(({ group }) => group.getAttribute("data-arrow") !== number);
        // A row of text is taller than this stride, so none is stepped over.
        for (let along = 0, length = line.getTotalLength(); along < length; along += 10) {
          const { x, y } = line.getPointAtLength(along).matrixTransform(matrix);
          const struck = others.find(
            ({ box }) => box.left < x && x < box.right && box.top < y && y < box.bottom,
          );
          if (struck) faults.push(`struck through: ${struck.name}`);
        }
      }
    }
    return faults;
  });
}
