// The TextMate grammar, on the tokenizer and the regular expressions that VS Code uses.

import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";
import { ROOT } from "./support/workspace.ts";

const read = (path: string): string => readFileSync(join(ROOT, path), "utf8");
const [contributed] = JSON.parse(read("editors/vscode/package.json")).contributes.grammars;

await oniguruma.loadWASM(readFileSync(new URL(import.meta.resolve("vscode-oniguruma/release/onig.wasm"))));
const grammar = await new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async () => JSON.parse(read(join("editors/vscode", contributed.path))),
}).loadGrammar(contributed.scopeName);

/** Each token that is not blank, with its innermost scope. The text must leave nothing open. */
function tokens(text: string): [string, string][] {
  assert.ok(grammar);
  const found: [string, string][] = [];
  let stack = textmate.INITIAL;
  for (const line of text.split("\n")) {
    const result = grammar.tokenizeLine(line, stack);
    for (const { startIndex, endIndex, scopes } of result.tokens) {
      found.push([line.slice(startIndex, endIndex).trim(), scopes.at(-1)?.replace(/\.vsm$/, "") ?? ""]);
    }
    stack = result.ruleStack;
  }
  assert.equal(stack.depth, 1, text);
  return found.filter(([token]) => token !== "");
}

const isKeyword = (scope: string): boolean => /^(keyword\.(control|other)|storage|\w+\.language)/.test(scope);
const keywords = (text: string): string[] =>
  tokens(text).flatMap(([token, scope]) => (isKeyword(scope) ? [token] : []));
const EXAMPLES = globSync(["machines/**/*.vsm", "tests/cases/**/*.vsm"], { cwd: ROOT }).map(read);

const RULES =
  "offer * except a::b; offer queries a::*; rule r on effects a::* require true; rule s on * needs true;";

test("in the example machines, only punctuation is left plain, and each item begins with a keyword", () => {
  assert.ok(EXAMPLES.length > 50);
  for (const text of EXAMPLES) {
    for (const [token, scope] of tokens(text)) {
      if (scope === "source") assert.match(token, /^[\s{}()[\];:,.]+$/);
    }
    for (const [line, word] of text.matchAll(/^([a-z]+)\b.*;$/gm))
      assert.equal(keywords(line)[0], word, line);
  }
});

test("every keyword of the parser's grammar is marked", () => {
  const pest = read("vsm-dsl/src/syntax/vsm.pest");
  const rules = pest.match(/^(kw_\w+|reserved) = .*/gm) ?? [];
  const wanted = rules.flatMap((rule) => [...rule.matchAll(/"(\w+)"/g)].map(([, word]) => word));
  assert.ok(wanted.length > 50);
  const rare = 'type T = Text matching "a" where true; test "t" { clock "2026"; try a as "ann"; }';
  const marked = new Set([...EXAMPLES, rare, RULES].flatMap(keywords));
  assert.deepEqual(
    wanted.filter((word) => !marked.has(word)),
    [],
  );
});

test("a word that is not reserved stays a name", () => {
  const text = "transition confirm(type: Kind, state: Int): A { reply = order.role; require type is B; }";
  assert.deepEqual(keywords(text), ["transition", "require", "is"]);
  assert.deepEqual(keywords("shared var shared: Bool = on && on is B;"), ["shared", "var", "is"]);
});

test("offers and rules have their keywords, and the same words elsewhere are names", () => {
  const wanted = "offer except offer queries rule on effects require true rule on needs true";
  assert.equal(keywords(RULES).join(" "), wanted);
  assert.deepEqual(keywords("rule = offer * 2 + effects * 3 + except;"), []);
  assert.deepEqual(tokens("crm::get")[0], ["crm", "entity.name.namespace"]);
});

test("a role's question is a message", () => {
  const text = 'confirm by manager "Pay {sum}?";';
  assert.deepEqual(keywords(text), ["confirm", "by"]);
  assert.ok(tokens(text).some(([token, scope]) => token === "sum" && scope === "variable.other"));
});

test("comments nest, raw strings end at their own mark, and only messages have values", () => {
  assert.deepEqual(keywords('/* a /* b */ if */ let r#"if " if"# // if'), ["let"]);
  assert.deepEqual(tokens("/// Doc\n0.00..=5_000.00 24h"), [
    ["/// Doc", "comment.line.documentation"],
    ["0.00", "constant.numeric"],
    ["..=", "keyword.operator"],
    ["5_000.00", "constant.numeric"],
    ["24h", "constant.numeric"],
  ]);
  const values = (text: string): string[] =>
    tokens(text).flatMap(([token, scope]) => (scope === "variable.other" ? [token] : []));
  assert.deepEqual(values('require true else\n "{é} {{b}} \\" c"; reply "{d}"; #[prompt("{e}")]'), [
    "é",
    "e",
  ]);
  assert.deepEqual(values('reply [format("{f}"), "{g}"];'), ["f"]);
});
