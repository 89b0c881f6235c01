// `vsm lsp`, driven over standard input and output.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import * as lsp from "vscode-languageserver-protocol/node";
import { Editor, position, within } from "./support/editor.ts";
import { ROOT } from "./support/workspace.ts";

const COUNTER = `machine Counter;

var n: 0..=9 = 0;
#[allow(stuck)]
state Open;

invariant small: n <= 2;
reachable full: n == 2;

start -> Open;

transition add: Open {
    require n < 2;
    n += 1;
}
`;
const PROVED = ["machine proved: 6 properties", "invariant proved", "reachable proved"];

const SHOP = `machine Shop;

type Money = 0.00..=500.00;
enum Size { Small, Large }
enum Box { Small, Crate { slats: 1..=9 } }
struct Tag { price: Bool }
struct Line {
    /// What one costs.
    price: Money,
    size: Size,
}

role clerk;
prop Checked by clerk;
query quote(size: Size) -> Line;
effect charge(sum: Money) -> Text needs sum <= 500;

var lines: List<Line, 3> = [];
state Open { note: Text, rush: Bool }
state Held { note: Text }
final state Paid;

start(note: Text, rush: Bool) -> Open;

/// Puts one thing in the basket.
transition add(size: Size, packing: Box): Open -> self | Held {
    let line = quote(size);
    require lines.len() < 3 && packing != Small else "No room for {line.price}.";
    lines.push(line);
    goto Held;
}

transition pay: Open | Held -> Paid {
    run charge(1);
}
`;

const USER = COUNTER.replace("\n\n", '\nuse "../my lib/límits.vsm";\n').replace("n < 2", "n < MOST");
const LIBRARY = '/// The limit.\nconst NAME = "😀"; const MOST = 2;\n';

const start = (t: TestContext, ...flags: string[]): Promise<Editor> => new Editor(t, ...flags).initialize();

test("diagnostics follow the typing, with codes, help and related places", async (t) => {
  const editor = await start(t);
  const file = await editor.open("counter.vsm", COUNTER);
  await file.verdicts();
  assert.deepEqual(await file.marks(), []);

  await file.replace("add: Open", "add: Opne");
  assert.deepEqual(await file.marks(), ["unknown_name: Opne"]);
  const [typo] = await file.diagnostics();
  assert.equal(typo.message, "there is no state `Opne`\nhelp: did you mean `Open`?");
  assert.equal(typo.severity, lsp.DiagnosticSeverity.Error);
  assert.equal(editor.published.at(-1)?.version, 2);

  await file.change(COUNTER.replace("n += 1;", "let n = 1;"));
  const [{ relatedInformation }] = await file.diagnostics();
  assert.deepEqual(relatedInformation?.[0].location.range.start, file.at("var §n").position);

  await file.close();
  assert.deepEqual(await file.marks(), []);
});

test("verdicts come on opening and saving, and go with the first edit", async (t) => {
  const editor = await start(t);
  const file = await editor.open("counter.vsm", COUNTER);
  assert.deepEqual(await file.verdicts(), PROVED);
  assert.match(await file.hover("§small"), /invariant: \*\*proved\*\* \(by /);
  assert.match(await file.hover("§full"), /by a run of 3 steps.*add/s);

  const refreshes = editor.hintRefreshes;
  await file.replace("n < 2", "n < 3");
  assert.deepEqual(await file.hints(), []);
  assert.doesNotMatch(await file.hover("§small"), /proved/);
  assert.equal(editor.hintRefreshes, refreshes + 1);

  await file.save();
  assert.deepEqual((await file.verdicts()).slice(0, 2), [
    "machine refuted: 1 refuted, 5 proved",
    "invariant refuted",
  ]);
  assert.deepEqual(await file.marks(), ["refuted: n <= 2"]);
  assert.match((await file.diagnostics())[0].message, /^a run breaks invariant `small`\n.*4 +add.*n is 3/s);
  assert.match(await file.hover("§add"), /proved, given the others/);

  await file.change(`\n${file.text}`);
  assert.deepEqual(await file.marks(), []);
});

test("a run with several instances names them, and a query has its verdict", async (t) => {
  const editor = await start(t);
  const read = (path: string): string => readFileSync(join(ROOT, "tests/cases", path), "utf8");
  const claims = await editor.open("claims.vsm", read("sharing/checked_too_early_breaks.vsm"));
  await claims.verdicts();
  assert.match((await claims.diagnostics())[0].message, /a: start.*b: start/s);
  assert.match(await claims.hover("needs §spent"), /shared var spent/);

  const prices = await editor.open("prices.vsm", read("traps/query_clauses_breaks.vsm"));
  assert.ok((await prices.verdicts()).includes("query refuted"));
  assert.match(await prices.hover("§price(item)"), /needs \(line 6\): \*\*refuted\*\*/);
});

test("what the limit leaves open is unknown, and the prover's warnings are shown", async (t) => {
  const file = await (await start(t, "--work", "1")).open("counter.vsm", COUNTER);
  assert.deepEqual(await file.verdicts(), [
    "machine unknown: 6 unknown",
    "invariant unknown",
    "reachable unknown",
  ]);
  assert.ok((await file.marks()).includes("unknown: n <= 2"));
  assert.equal((await file.diagnostics())[0].severity, lsp.DiagnosticSeverity.Warning);

  const stuck = await (await start(t)).open(
    "stuck.vsm",
    readFileSync(join(ROOT, "tests/cases/traps/warn_stuck.vsm"), "utf8"),
  );
  await stuck.verdicts();
  assert.deepEqual(await stuck.marks(), ["stuck: Trying"]);
  assert.match((await stuck.diagnostics())[0].message, /4 +retry.*help: /s);
});

test("a proof that would not end holds nothing up, and an edit abandons it", async (t) => {
  const editor = await start(t, "--timeout", "100000");
  const endless = COUNTER.replace("0..=9", "Int")
    .replace("n <= 2", "n != 1_000_000_000_000")
    .replace("n < 2", "n < 2_000_000_000_000");
  const file = await editor.open("counter.vsm", endless);
  assert.match(await file.hover("§n += 1"), /var n: Int/);
  assert.deepEqual(await file.hints(), ["machine proving…"]);

  // Proofs take turns, so this one ends only if the first was stopped.
  await file.change(COUNTER);
  await file.save();
  assert.deepEqual(await file.verdicts(), PROVED);
  assert.deepEqual(
    editor.published.flatMap((it) => it.diagnostics),
    [],
  );
});

test("a solver that is missing is reported, and proves nothing", async (t) => {
  const editor = await start(t, "--solver", "z3");
  assert.deepEqual(await (await editor.open("counter.vsm", COUNTER)).verdicts(), []);
  assert.match(editor.shown.join(), /z3/);
});

test("a library is read from its buffer while it is open, and its users are checked again", async (t) => {
  const editor = await start(t);
  const uri = editor.write("my lib/límits.vsm", LIBRARY);
  const file = await editor.open("café #1/100%.vsm", USER);
  assert.deepEqual(await file.verdicts(), PROVED);
  const declared = await file.definition("< §MOST");
  assert.equal(declared?.uri, uri);
  assert.equal(within(LIBRARY, declared.range), "MOST");
  assert.equal((await file.definition("my §lib"))?.uri, uri);

  const library = await editor.open("my lib/límits.vsm", LIBRARY);
  assert.deepEqual(await file.hints(), PROVED);
  await library.replace("MOST = 2", "MOST = TWO");
  assert.deepEqual(await library.marks(), ["unknown_name: TWO"]);
  assert.deepEqual(await file.marks(), ['unknown_name: "../my lib/límits.vsm"']);
  const [{ message, relatedInformation }] = await file.diagnostics();
  assert.match(message, /^límits.vsm:2: /);
  assert.deepEqual(relatedInformation?.[0].location.range.start, library.at("§TWO").position);

  await library.replace("TWO", "3");
  assert.deepEqual(await file.hints(), []);
  await library.save();
  assert.equal((await file.verdicts())[1], "invariant refuted");
  await library.close();
  assert.deepEqual(await file.verdicts(), PROVED);
});

test("a library that appears on disk is noticed, and a folder is no library", async (t) => {
  const editor = await start(t);
  const file = await editor.open("app/counter.vsm", USER);
  assert.deepEqual(await file.marks(), ['unreadable_file: "../my lib/límits.vsm"']);
  assert.deepEqual(
    editor.registered.map((it) => it.method),
    [lsp.DidChangeWatchedFilesNotification.method],
  );
  const changes: lsp.FileEvent[] = [
    { uri: editor.write("my lib/límits.vsm", LIBRARY), type: lsp.FileChangeType.Created },
  ];
  await editor.connection.sendNotification(lsp.DidChangeWatchedFilesNotification.type, { changes });
  assert.deepEqual(await file.verdicts(), PROVED);

  await file.replace("/límits.vsm", "");
  assert.match((await file.diagnostics())[0].message, /it is not a file/);
});

test("a buffer that is no file has all but libraries", async (t) => {
  const file = await (await start(t)).open("untitled:Untitled-1", COUNTER);
  assert.deepEqual(await file.verdicts(), PROVED);
  assert.equal((await file.definition("add: §Open"))?.uri, "untitled:Untitled-1");
  await file.change(USER);
  assert.match((await file.diagnostics())[0].message, /until it is saved/);
});

test("hover gives the declaration, its types and its doc comment", async (t) => {
  const file = await (await start(t)).open("shop.vsm", SHOP);
  await file.verdicts();
  const code = (text: string): string => `\`\`\`vsm\n${text}\n\`\`\``;
  assert.equal(
    await file.hover("{line.§price}"),
    `${code("price: Money\n\ntype Money = 0.00..=500.00")}\n\nWhat one costs.`,
  );
  assert.equal(await file.hover("push(li§ne)"), code("line: Line"));
  assert.equal(await file.hover("= quote§(size)"), code("query quote(size: Size) -> Line"));
  assert.match(await file.hover("§add("), /Open -> self \| Held\n```\n\nPuts one thing in the basket\./);
  assert.match(await file.hover("run §charge"), /needs \(line 16\): \*\*proved\*\*/);
  assert.equal(await file.hover("§require"), "");
});

test("definition tells apart what shares a name", async (t) => {
  const steps =
    'test "t" {\n call start("a", rush: true) -> Open;\n assert !rush;\n call add(Small, Crate { slats: 1 });\n}';
  const file = await (await start(t)).open("shop.vsm", SHOP + steps);
  for (const [use, declaration] of [
    ["goto §Held", "state §Held"],
    ["quote(§size);", "add(§size"],
    ["line.§price", "§price: Money"],
    ["!= §Small", "Box { §Small"],
    ["add(§Small", "Size { §Small"],
    ["{§line.price}", "let §line"],
    ["by §clerk", "role §clerk"],
    ["List<§Line", "struct §Line"],
    ["call §start", "§start(note"],
    ["§rush: true", "start(note: Text, §rush"],
    ["!§rush", "Open { note: Text, §rush"],
    ["§slats: 1 }", "§slats: 1..=9"],
  ]) {
    assert.deepEqual((await file.definition(use))?.range.start, file.at(declaration).position, use);
  }
});

test("completion suits the place, in a text that stops at the cursor", async (t) => {
  const file = await (await start(t)).open("shop.vsm", SHOP);
  const labels = async (typed: string, trigger?: string): Promise<string[]> =>
    (await file.complete(SHOP + typed, trigger)).map((item) => item.label);
  const body = "transition t(box: Box): Open | Held {\n    let first = quote(Large);\n    ";

  for (const [typed, all] of [
    ["transition t: §", "Open Held Paid any"],
    ["transition t: Open -> P§", "Open Held Paid self"],
    ["transition t: Open -> Paid §", "by after needs"],
    ["transition t: Open by §", "clerk agent user host"],
    ["effect e() §", "require needs spends let then else"],
    ["transition §", ""],
    ["// §", ""],
    ["var v: Int = 1§", ""],
    [`${body}let na§`, ""],
    [`${body}run §`, "charge"],
    [`${body}establish §`, "Checked"],
    [`${body}first.§`, "price size"],
    [`${body}if lines[0].§`, "price size"],
    [`${body}require lines.all(|each| each.p§`, "price size"],
    [`${body}if lines.any(|each| each.§) ==\n}`, "price size"],
    [`${body}confirm "Pay {first.§}?"`, "price size"],
    [
      `${body}require note.§`,
      "len is_empty starts_with ends_with contains matches glob is_under has_host has_domain",
    ],
    [`${body}require box == Box::§`, "Small Crate"],
    [`${body}require first.size is §`, "Small Large"],
    [`${body}match box { §`, "Small Crate"],
    [`${body}match box { Crate { §`, "slats"],
    [`${body}goto Open { §`, "note rush"],
    [`${body}require true §`, "else is catch"],
    [`${body}confirm "never closed;\n    first.§`, "price size"],
    ['test "t" { call §', "start add pay"],
    ['test "t" { call pay §', "on by as runs refused declined"],
    ['test "t" { answer §', "quote charge"],
  ]) {
    assert.equal((await labels(typed)).join(" "), all, typed);
  }

  for (const [typed, present, absent] of [
    ["tra§", "transition invariant", "require lines"],
    ["var v: List<§", "Money Line Text", "Open lines"],
    ["#[§", "key prompt", "state"],
    ["#[allow(§", "stuck", "syntax"],
    [`${body}§`, "require goto first box note lines quote", "rush line size transition Open"],
    [`${body}let next = §`, "first run Large", "next require"],
    [`${body}if true { let inner = 1; }\n    reply §`, "first", "inner"],
    [`${body}lines.§`, "push len first", "insert price"],
    [`${body}reply lines.§`, "len", "push"],
    ["transition t: any { reply §", "note", "rush"],
    ["fn f(a: Int) -> Int { §", "a let lines", "goto note"],
    ['test "t" { §', "call wait", "goto"],
    ['test "t" { call pay refused §', "wrong_state", "call"],
  ]) {
    const offered = await labels(typed);
    assert.deepEqual(
      present.split(" ").filter((it) => !offered.includes(it)),
      [],
      typed,
    );
    assert.deepEqual(
      absent.split(" ").filter((it) => offered.includes(it)),
      [],
      typed,
    );
  }

  assert.deepEqual(await labels("var v:§", ":"), []);
  assert.deepEqual(await labels("var v: 0..§", "."), []);
  const [price] = await file.complete(SHOP.replace("lines.push(line);", "line.§"), ".");
  assert.equal(price.detail, "price: Money");
  assert.deepEqual(price.documentation, { kind: "markdown", value: "What one costs." });
});

test("symbols are nested for a client that can nest them, and outlast a syntax error", async (t) => {
  const text = `enum Pay { Cash, Card { id: Text } }\n${COUNTER.replace("n += 1;", 'confirm "(')}`;
  const tree = (symbol: lsp.DocumentSymbol | lsp.SymbolInformation): string => {
    assert.ok("selectionRange" in symbol);
    assert.equal(within(text, symbol.selectionRange), symbol.name);
    return symbol.children ? `${symbol.name}(${symbol.children.map(tree).join(" ")})` : symbol.name;
  };
  const nested = await (await (await start(t)).open("counter.vsm", text)).symbols();
  assert.equal(nested.map(tree).join(" "), "Pay(Cash Card(id)) Counter n Open small full start add");

  const flat = await (await (await new Editor(t).initialize({})).open("counter.vsm", text)).symbols();
  assert.ok("location" in flat[2]);
  assert.deepEqual(
    [flat[2].containerName, within(text, flat[2].location.range)],
    ["Pay", "Card { id: Text }"],
  );
});

test("formatting replaces the whole text, keeps its line ends, and leaves a broken one alone", async (t) => {
  const tidy = `\uFEFF${COUNTER}// é😀\n`.replaceAll("\n", "\r\n");
  const file = await (await start(t)).open("counter.vsm", tidy);
  assert.deepEqual(await file.formatting(), []);
  await file.change(tidy.replace("    n += 1", "\tn+=1").trimEnd());
  const range = { start: position("", 0), end: position(file.text, file.text.length) };
  assert.deepEqual(await file.formatting(), [{ range, newText: tidy }]);
  await file.replace("n+=1", "n+=");
  assert.equal(await file.formatting(), null);
});

test("columns count UTF-16, whatever the line ends", async (t) => {
  const editor = await start(t);
  for (const mark of ["", "\uFEFF"]) {
    for (const end of ["\n", "\r\n", "\r"]) {
      const lines = [
        "/*é😀*/\tconst É = ONE; const TWO = É;",
        "\t",
        "/*😀\ud83d*/\tconst 𝐀 = NIL; const B = 𝐀+É;",
        "",
      ];
      const file = await editor.open(
        `untitled:${mark.length}${encodeURIComponent(end)}`,
        mark + lines.join(end),
      );
      assert.deepEqual(await file.marks(), ["unknown_name: ONE", "unknown_name: NIL"]);
      for (const [use, name] of [
        ["= §É", "É"],
        ["+§É", "É"],
        ["= §𝐀", "𝐀"],
      ]) {
        const range = { start: file.at(`§${name} =`).position, end: file.at(`${name}§ =`).position };
        assert.deepEqual((await file.definition(use))?.range, range);
      }
    }
  }
});

test("bad messages are refused, and the server goes on", async (t) => {
  const editor = await start(t);
  const { connection } = editor;
  const file = await editor.open("counter.vsm", COUNTER);
  await assert.rejects(connection.sendRequest("vsm/nothing", {}), { code: lsp.ErrorCodes.MethodNotFound });
  await assert.rejects(connection.sendRequest("textDocument/hover", { position: 1 }), {
    code: lsp.ErrorCodes.InvalidParams,
  });
  await connection.sendNotification("textDocument/didOpen", { textDocument: 1 });
  await connection.sendNotification("$/cancelRequest", { id: 999 });
  const hover = (uri: string, line: number, character: number): Promise<lsp.Hover | null> =>
    connection.sendRequest(lsp.HoverRequest.type, { textDocument: { uri }, position: { line, character } });
  assert.equal(await hover(file.uri, 2 ** 31, 2 ** 31), null);
  assert.equal(await hover(file.uri, 1, 2 ** 31), null);
  assert.equal(await hover("no uri", 0, 0), null);
  editor.process.stdin.write("Content-Length: 3\r\n\r\n{{{");
  assert.match(await file.hover("§Counter"), /machine Counter/);
});

test("the server starts and ends as the specification says", async (t) => {
  const editor = new Editor(t);
  const { connection } = editor;
  const early = await editor.open("counter.vsm", COUNTER);
  await assert.rejects(early.hints(), { code: lsp.ErrorCodes.ServerNotInitialized });
  await editor.initialize();
  assert.deepEqual(await early.symbols(), []);
  await assert.rejects(editor.initialize(), { code: lsp.ErrorCodes.InvalidRequest });
  assert.equal(await connection.sendRequest(lsp.ShutdownRequest.type), null);
  await assert.rejects(early.hints(), { code: lsp.ErrorCodes.InvalidRequest });
  await connection.sendNotification(lsp.ExitNotification.type);
  assert.equal(await editor.status, 0);

  const hasty = await start(t);
  await hasty.connection.sendNotification(lsp.ExitNotification.type);
  assert.equal(await hasty.status, 1);

  const crashed = await start(t);
  crashed.process.stdin.end();
  assert.equal(await crashed.status, 1);
});
