// The example machines, with a host that answers them all.

import { join } from "node:path";
import { type Mock, mock } from "./server.ts";
import { ROOT, type Workspace } from "./workspace.ts";

export const REFUND = join(ROOT, "machines/refund.vsm");
export const DEPLOY = join(ROOT, "tests/cases/workflows/deploy.vsm");
export const LINK_ACCOUNT = join(ROOT, "tests/cases/workflows/link_account.vsm");

export const CLAIM = join(ROOT, "tests/clients/fixtures/claim.vsm");
export const PURCHASE = join(ROOT, "tests/clients/fixtures/purchase.vsm");

export const ACCOUNT = "5b0e3a52-7d1c-4c6e-9a44-0c1f6f0f2a11";
export const TICKET = "c3d1f7e8-2b64-4f0a-8d35-91a7be4c6d20";

export function exampleHost(workspace: Workspace): Promise<Mock> {
  return mock(workspace, {
    find_order: ({ id }: { id: string }) => ({ id, paid: 80 }),
    send_refund: () => "R-1",
    roll_out: () => null,
    handle_taken: ({ handle }: { handle: string }) => handle === "taken",
    strong_enough: ({ password }: { password: string }) => password.length >= 12,
    create_account: () => ({ id: ACCOUNT, ticket: TICKET }),
    store_link: () => null,
  });
}

/** The arguments of each call of `name` that the host has had. */
export function callsOf(host: Mock, name: string): unknown[] {
  return host.calls.filter((call) => call.name === name).map((call) => call.body);
}
