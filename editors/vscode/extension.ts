// Starts `vsm lsp`, which does all the work.

import { workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

export function activate(): Promise<void> {
  const settings = workspace.getConfiguration("vsm");
  const server = {
    command: settings.get<string>("path") || "vsm",
    args: ["lsp", ...settings.get<string[]>("arguments", [])],
  };
  // Not every scheme: an old version in a diff would be proved too.
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "vsm" }));
  client = new LanguageClient("vsm", "vsm", server, { documentSelector });
  return client.start();
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) await client.stop();
}
