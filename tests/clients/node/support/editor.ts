// An editor, as far as `vsm lsp` can tell: the protocol library of VS Code's client, over the real pipes.

import assert from "node:assert/strict";
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import * as lsp from "vscode-languageserver-protocol/node";
import { eventually, type Scope, VSM, Workspace } from "./workspace.ts";

const CAPABILITIES: lsp.ClientCapabilities = {
  workspace: { didChangeWatchedFiles: { dynamicRegistration: true }, inlayHint: { refreshSupport: true } },
  textDocument: { documentSymbol: { hierarchicalDocumentSymbolSupport: true } },
};

export class Editor {
  readonly workspace: Workspace;
  readonly process: ChildProcessByStdio<Writable, Readable, null>;
  readonly status: Promise<number | null>;
  readonly connection: lsp.ProtocolConnection;
  readonly published: lsp.PublishDiagnosticsParams[] = [];
  readonly registered: lsp.Registration[] = [];
  readonly shown: string[] = [];
  hintRefreshes = 0;

  constructor(scope: Scope, ...flags: string[]) {
    this.workspace = new Workspace(scope);
    this.process = spawn(VSM, ["lsp", "--stdio", ...flags], {
      cwd: this.workspace.folder,
      env: { HOME: this.workspace.folder, PATH: this.workspace.folder },
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.status = once(this.process, "exit").then(([status]) => status);
    const connection = lsp.createProtocolConnection(this.process.stdout, this.process.stdin);
    connection.onNotification(lsp.PublishDiagnosticsNotification.type, (it) => void this.published.push(it));
    connection.onNotification(lsp.ShowMessageNotification.type, (it) => void this.shown.push(it.message));
    connection.onRequest(
      lsp.RegistrationRequest.type,
      (it) => void this.registered.push(...it.registrations),
    );
    connection.onRequest(lsp.InlayHintRefreshRequest.type, () => void this.hintRefreshes++);
    // Requests in flight then fail, instead of waiting for ever.
    connection.onClose(() => connection.dispose());
    connection.listen();
    this.connection = connection;
    this.workspace.after(() => this.process.kill());
  }

  async initialize(capabilities: lsp.ClientCapabilities = CAPABILITIES): Promise<this> {
    const params = { processId: process.pid, rootUri: null, capabilities };
    await this.connection.sendRequest(lsp.InitializeRequest.type, params);
    await this.connection.sendNotification(lsp.InitializedNotification.type, {});
    return this;
  }

  /** Writes a file, and gives its URI. */
  write(name: string, text: string): string {
    return pathToFileURL(this.workspace.write(name, text)).href;
  }

  /** Opens a file of that name and text, or a buffer that is no file. */
  async open(name: string, text: string): Promise<Document> {
    const uri = name.startsWith("untitled:") ? name : this.write(name, text);
    const textDocument = { uri, languageId: "vsm", version: 1, text };
    await this.connection.sendNotification(lsp.DidOpenTextDocumentNotification.type, { textDocument });
    return new Document(this, uri, text);
  }
}

export class Document {
  readonly #editor: Editor;
  readonly #connection: lsp.ProtocolConnection;
  readonly uri: string;
  text: string;
  version = 1;

  constructor(editor: Editor, uri: string, text: string) {
    this.#editor = editor;
    this.#connection = editor.connection;
    this.uri = uri;
    this.text = text;
  }

  get #id(): { textDocument: lsp.TextDocumentIdentifier } {
    return { textDocument: { uri: this.uri } };
  }

  /** Changes the buffer, and not the file. */
  change(text: string): Promise<void> {
    this.text = text;
    return this.#connection.sendNotification(lsp.DidChangeTextDocumentNotification.type, {
      textDocument: { uri: this.uri, version: ++this.version },
      contentChanges: [{ text }],
    });
  }

  replace(old: string, fresh: string): Promise<void> {
    assert.ok(this.text.includes(old), old);
    return this.change(this.text.replace(old, fresh));
  }

  save(): Promise<void> {
    return this.#connection.sendNotification(lsp.DidSaveTextDocumentNotification.type, this.#id);
  }

  close(): Promise<void> {
    return this.#connection.sendNotification(lsp.DidCloseTextDocumentNotification.type, this.#id);
  }

  /** What is shown once the server has dealt with all that was sent before. */
  async diagnostics(): Promise<(lsp.Diagnostic & { message: string })[]> {
    await this.hints();
    const latest = this.#editor.published.findLast((it) => it.uri === this.uri);
    assert.ok(latest, `nothing was published for ${this.uri}`);
    return latest.diagnostics.map((it) => ({ ...it, message: String(it.message) }));
  }

  /** Each diagnostic's code, and the text that it underlines. */
  async marks(): Promise<string[]> {
    return (await this.diagnostics()).map((it) => `${it.code}: ${within(this.text, it.range)}`);
  }

  /** Each hint, after the first word of its line. */
  async hints(): Promise<string[]> {
    const range = lsp.Range.create(0, 0, 10_000, 0);
    const hints = await this.#connection.sendRequest(lsp.InlayHintRequest.type, { ...this.#id, range });
    const lines = this.text.split("\n");
    return (hints ?? []).map((it) => `${lines[it.position.line]?.trim().split(" ")[0]} ${it.label}`);
  }

  /** The hints, once the proof has ended. */
  async verdicts(): Promise<string[]> {
    await eventually(async () => !(await this.hints()).includes("machine proving…"));
    return this.hints();
  }

  /** The place of the `§` in an excerpt of the text. */
  at(excerpt: string): lsp.TextDocumentPositionParams {
    const start = this.text.indexOf(excerpt.replace("§", ""));
    assert.ok(start >= 0, excerpt);
    return { ...this.#id, position: position(this.text, start + excerpt.indexOf("§")) };
  }

  async hover(excerpt: string): Promise<string> {
    const hover = await this.#connection.sendRequest(lsp.HoverRequest.type, this.at(excerpt));
    return lsp.MarkupContent.is(hover?.contents) ? hover.contents.value : "";
  }

  async definition(excerpt: string): Promise<lsp.Location | undefined> {
    const found = await this.#connection.sendRequest(lsp.DefinitionRequest.type, this.at(excerpt));
    return lsp.Location.is(found) ? found : undefined;
  }

  /** Changes the buffer to `marked` without its `§`, and asks there. */
  async complete(marked: string, triggerCharacter?: string): Promise<lsp.CompletionItem[]> {
    await this.change(marked.replace("§", ""));
    const context: lsp.CompletionContext = { triggerKind: triggerCharacter ? 2 : 1, triggerCharacter };
    const items = await this.#connection.sendRequest(lsp.CompletionRequest.type, {
      ...this.at(marked),
      context,
    });
    assert.ok(Array.isArray(items));
    return items;
  }

  async symbols(): Promise<(lsp.DocumentSymbol | lsp.SymbolInformation)[]> {
    return (await this.#connection.sendRequest(lsp.DocumentSymbolRequest.type, this.#id)) ?? [];
  }

  formatting(): Promise<lsp.TextEdit[] | null> {
    const options = { tabSize: 2, insertSpaces: false };
    return this.#connection.sendRequest(lsp.DocumentFormattingRequest.type, { ...this.#id, options });
  }
}

/** JavaScript's strings count in UTF-16, as the protocol does. */
export function position(text: string, offset: number): lsp.Position {
  const lines = text.slice(0, offset).split(/\r\n|\r|\n/);
  return { line: lines.length - 1, character: lines.at(-1)?.length ?? 0 };
}

export function within(text: string, { start, end }: lsp.Range): string {
  const starts = [0, ...[...text.matchAll(/\r\n|\r|\n/g)].map((it) => it.index + it[0].length)];
  return text.slice(starts[start.line] + start.character, starts[end.line] + end.character);
}
