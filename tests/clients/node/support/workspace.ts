// A temporary folder in which the built `vsm` runs, with a store and example data of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = resolve(import.meta.dirname, "../../../..");
export const VSM = resolve(process.env.VSM ?? join(ROOT, "target/debug/vsm"));
/** In milliseconds. Only a hang waits this long. */
export const PATIENCE = 120_000;

/** A test's context, or `{ after }` from `node:test` for what a whole file shares. */
export interface Scope {
  after(cleanUp: () => unknown): void;
}

export interface Finished {
  status: number | null;
  stdout: string;
  stderr: string;
}

export class Workspace {
  readonly folder = mkdtempSync(join(tmpdir(), "vsm-"));
  readonly store = `sqlite:${join(this.folder, "store.db")}`;
  readonly environment: Record<string, string> = {
    PATH: process.env.PATH ?? "",
    HOME: this.folder,
    VSM_EXAMPLE_DATA: join(this.folder, "data"),
  };
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(scope: Scope) {
    scope.after(async () => {
      for (const cleanUp of this.#cleanUps.toReversed()) await cleanUp();
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  /** Runs `cleanUp` before the folder is removed, the last one given first. */
  after(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  /** Writes a file in the folder, and gives its whole path. */
  write(name: string, content: string): string {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  /** Runs any program to its end. */
  async execute(program: string, ...args: string[]): Promise<Finished> {
    const child = spawn(program, args, {
      cwd: this.folder,
      env: this.environment,
      stdio: ["ignore", "pipe", "pipe"],
      timeout: PATIENCE,
    });
    const [stdout, stderr] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { status: child.exitCode, stdout, stderr };
  }

  /** Runs `vsm` to its end. */
  run(...args: string[]): Promise<Finished> {
    return this.execute(VSM, ...args);
  }

  /** The standard output of a run of `vsm` that must succeed. */
  async output(...args: string[]): Promise<string> {
    const { status, stdout, stderr } = await this.run(...args);
    assert.equal(status, 0, `vsm ${args.join(" ")}\n${stdout}${stderr}`);
    return stdout;
  }
}

/** The first true result of `attempt`. */
export async function eventually<T>(attempt: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    const result = await attempt();
    if (result) return result;
    assert.ok(Date.now() < deadline, "it never came true");
    await sleep(20);
  }
}
