// The graphs of `vsm graph`, as the real Mermaid, Graphviz and Chromium draw them.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, screenshot } from "./support/browser.ts";
import { HOSTILE, layoutFaults, open, PANEL_BUG, SPECIMENS } from "./support/pictures.ts";
import { ROOT, Workspace } from "./support/workspace.ts";

const browser = await launch({ after });
const workspace = new Workspace({ after });
const graph = (...args) => workspace.output("graph", ...args);

const mermaidPage = await open({ after }, browser, workspace.write("blank.html", "<!doctype html><body>"));
await mermaidPage.addScriptTag({
  path: join(ROOT, "tests/clients/node_modules/mermaid/dist/mermaid.min.js"),
});

/** Each draws a graph, and gives the page that shows it. */
const RENDERERS = {
  async Mermaid(_, args) {
    await mermaidPage.evaluate(
      async (text) => {
        // The level at which Mermaid lets the most through.
        mermaid.initialize({ startOnLoad: false, securityLevel: "loose" });
        document.body.innerHTML = "";
        document.body.innerHTML = (await mermaid.render("picture", text)).svg;
      },
      await graph(...args),
    );
    return mermaidPage;
  },
  async Graphviz(t, args) {
    const source = workspace.write("graph.dot", await graph(...args, "--format=dot"));
    const { status, stdout, stderr } = await workspace.execute("dot", "-Tsvg", source);
    assert.deepEqual([status, stderr], [0, ""]);
    return open(t, browser, workspace.write("dot.svg", stdout));
  },
  async SVG(t, args) {
    return open(t, browser, workspace.write("own.svg", await graph(...args, "--format=svg")));
  },
};

/** Each renderer breaks lines in its own way. */
const unspaced = (text) => text.replace(/\s/g, "");

async function assertShows(page, texts) {
  const labels = await page.locator("text, foreignObject").allTextContents();
  const shown = unspaced(labels.join(""));
  assert.deepEqual(
    texts.filter((text) => !shown.includes(unspaced(text))),
    [],
    labels.join("\n"),
  );
  assert.equal(
    await page.locator("svg :is(a, b, i, em, strong, code, img, script, li, h1, math)").count(),
    0,
  );
  assert.equal(await page.evaluate(() => window.injected), undefined);
}

const HOSTILE_TEXTS = [
  String.raw`only if default != "a: b; c <d> {e} | f \"g\" 'h' # i %% j" && default != LABEL`,
  String.raw`LABEL is "a\\lb \\N \"c\" &amp; &#60; #59; ]]> -->"`,
  String.raw`"line\nbreak \u{202e}reversed \u{1b}[2K"`,
  `confirms "<i>note</i> left of A: x; {{y}} :::z"`,
  `only if color != "style x fill:#f9f;"`,
  `runs click(href: "https://example.com/?a=1&b=2")`,
  `establishes Strict("[*] --> end")`,
  `</script><script>window.injected = 1</script>`,
  `End “%%{init: {"theme": "forest"}}%% fa:fa-user`,
  "Default “- 1. # not a heading, direction LR",
  "Заказ “שלום مرحبا สวัสดี नमस्ते 🙂 and a_b_c __d__ www.example.com",
  "確認(数量) by agent only if 数量 > 1",
  ...["end(default)", "default", "direction", "_x_", "first_loop", "second_loop"].map(
    (name) => `${name} by agent`,
  ),
  ...["State", "Note", "ClassDef", "Style", "Click", "As", "Direction", "TB", "Root", "A注文", "Überprüft"],
];

for (const [name, render] of Object.entries(RENDERERS)) {
  test(`${name} shows awkward text as text`, async (t) => {
    await assertShows(await render(t, [HOSTILE]), HOSTILE_TEXTS);
  });

  test(`${name} shows awkward types as text`, async (t) => {
    await assertShows(await render(t, [HOSTILE, "--types", "--detail=full"]), [
      'struct Node <img src=x onerror="window.injected = 1"> *stars* `ticks` [link](x) $$x^2$$',
      "end: Text default: Option<Edge>",
      "Subgraph Digraph { style: Größe }",
      "where self != 7 && self < 9",
      "transition end default: Text",
    ]);
  });

  test(`${name} shows a refutation and its run`, async (t) => {
    const page = await render(t, [PANEL_BUG, "--property=running_has_no_result"]);
    await screenshot(page, `refuted-in-${name}`);
    await assertShows(page, [
      "refuted: invariant running_has_no_result",
      "any state that is not final",
      "can break invariant running_has_no_result steps 3, 5 (fault)",
      "query_failed(message) by host",
    ]);
  });
}

test("Mermaid and Graphviz draw a node for each state and an arrow for each step, whatever their names", async (t) => {
  const { states, edges } = JSON.parse(await graph(HOSTILE, "--format=json"));
  const counts = (page, ...selectors) => Promise.all(selectors.map((each) => page.locator(each).count()));
  // Graphviz adds the start. Mermaid adds the end too, with an arrow to it, and joins the two loops.
  const dot = await RENDERERS.Graphviz(t, [HOSTILE]);
  assert.deepEqual(await counts(dot, "g.node", "g.edge"), [states.length + 1, edges.length]);
  const page = await RENDERERS.Mermaid(t, [HOSTILE]);
  assert.deepEqual(await counts(page, "g.node", "g.transition"), [states.length + 2, edges.length]);
});

for (const [name, file] of Object.entries(SPECIMENS)) {
  test(`no label of ${name} is cut off or covered`, async (t) => {
    for (const view of [["--detail=standard"], ["--detail=full", "--no-proof"], ["--types"]]) {
      const page = await RENDERERS.SVG(t, [file, ...view]);
      assert.deepEqual(await layoutFaults(page), [], view[0]);
    }
  });
}

test("the measure of layout finds labels that are too large or misplaced", async (t) => {
  const page = await RENDERERS.SVG(t, [SPECIMENS.refund]);
  await page.evaluate(() => {
    document.documentElement.style.fontSize = "40px";
  });
  const kinds = new Set((await layoutFaults(page)).map((fault) => fault.split(":")[0]));
  assert.deepEqual([...kinds].sort(), ["cut off", "outside its box", "overlap", "struck through"]);
});
