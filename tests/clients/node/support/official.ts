// The official servers from npm, as installed beside these tests.

import { chmodSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { ROOT, VSM, type Workspace } from "./workspace.ts";

const MODULES = join(ROOT, "tests/clients/node_modules");

export function official(name: string): string[] {
  return [process.execPath, join(MODULES, `@modelcontextprotocol/server-${name}/dist/index.js`)];
}

/** Puts `vsm` on the PATH, and an `npx --yes PACKAGE` that runs the installed copy and fetches nothing. */
export function useInstalled(workspace: Workspace): void {
  const npx = workspace.write(
    "bin/npx",
    `#!/bin/sh
package=$(echo "$2" | sed 's/@[0-9].*//')
shift 2
# The memory server would otherwise write beside its own code.
export MEMORY_FILE_PATH="${join(workspace.folder, "graph.jsonl")}"
exec "${process.execPath}" "${MODULES}/$package/dist/index.js" "$@"
`,
  );
  chmodSync(npx, 0o755);
  workspace.environment.PATH = [dirname(npx), dirname(VSM), workspace.environment.PATH].join(delimiter);
}
