// Tokens from an authorization server, signed here by Node's own cryptography.

import assert from "node:assert/strict";
import { constants, createHmac, generateKeyPairSync, sign } from "node:crypto";
import { after, test } from "node:test";
import {
  discoverOAuthProtectedResourceMetadata,
  extractWWWAuthenticateParams,
} from "@modelcontextprotocol/client";
import { connect } from "./support/agent.ts";
import { exampleHost, REFUND } from "./support/machines.ts";
import { mock, serve } from "./support/server.ts";
import { eventually, Workspace } from "./support/workspace.ts";

const ISSUER = "https://id.test";
const PAIRS = {
  rsa: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  p256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  p384: generateKeyPairSync("ec", { namedCurve: "P-384" }),
  ed: generateKeyPairSync("ed25519"),
  next: generateKeyPairSync("ed25519"),
};
const SHARED_SECRET = "a secret that was published by mistake";

const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
const publicKey = (kid) => ({ ...PAIRS[kid].publicKey.export({ format: "jwk" }), kid });
const now = () => Math.floor(Date.now() / 1000);

function signed(claims, alg = "EdDSA", kid = "ed", signer = kid) {
  const message = `${encode({ alg, kid })}.${encode(claims)}`;
  const padding = alg.startsWith("PS") ? constants.RSA_PKCS1_PSS_PADDING : undefined;
  const key = { key: PAIRS[signer].privateKey, dsaEncoding: "ieee-p1363", padding, saltLength: -1 };
  const signature = sign(alg === "EdDSA" ? null : `sha${alg.slice(2)}`, Buffer.from(message), key);
  return `${message}.${signature.toString("base64url")}`;
}

const workspace = new Workspace({ after });
const host = await exampleHost(workspace);
const shared = { kty: "oct", kid: "shared", k: Buffer.from(SHARED_SECRET).toString("base64url") };
const keys = [...["rsa", "p256", "p384", "ed"].map(publicKey), shared, { kty: "unheard of" }];
workspace.write("keys.json", `\ufeff${JSON.stringify({ keys }, null, "\t").replaceAll("\n", "\r\n")}`);
const JWT = `[auth.jwt]
issuer = "${ISSUER}"
keys = "keys.json"
roles = { "vsm:agent" = "agent", "vsm:approve" = "manager" }
`;
const server = await serve(workspace, JWT + host.bindings, REFUND);

const claims = (others = {}) => ({
  iss: ISSUER,
  aud: server.url,
  sub: "ann",
  scope: "openid vsm:agent",
  exp: now() + 3600,
  ...others,
});
const ask = (token, to = server) => to.send("/metrics", { token });

test("a client that is turned away can find out where to get a token", async () => {
  const challenge = extractWWWAuthenticateParams(await fetch(server.url, { method: "POST" }));
  assert.equal(challenge.scope, "vsm:agent");
  for (const options of [{}, challenge]) {
    const metadata = await discoverOAuthProtectedResourceMetadata(server.url, options);
    assert.equal(metadata.resource, server.url);
    assert.deepEqual([metadata.authorization_servers, metadata.scopes_supported], [[ISSUER], ["vsm:agent"]]);
  }
});

test("each usual algorithm is verified", async () => {
  const rsa = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"].map((alg) => [alg, "rsa"]);
  for (const [alg, kid] of [...rsa, ["ES256", "p256"], ["ES384", "p384"], ["EdDSA", "ed"]]) {
    const token = signed(claims({ aud: ["another", server.url] }), alg, kid);
    assert.equal((await ask(token)).status, 200, alg);
    const [header, , signature] = token.split(".");
    assert.equal((await ask(`${header}.${encode(claims({ sub: "bob" }))}.${signature}`)).status, 401, alg);
  }
});

test("a token that is not for here and now is refused, with the reason", async () => {
  const withSecret = (kid, secret) => {
    const message = `${encode({ alg: "HS256", kid })}.${encode(claims())}`;
    return `${message}.${createHmac("sha256", secret).update(message).digest("base64url")}`;
  };
  for (const [token, status, reason] of [
    [signed(claims({ exp: now() - 3600 })), 401, /expired/],
    [signed(claims({ nbf: now() + 3600 })), 401, /not valid yet/],
    [signed(claims({ aud: "https://other.test/mcp" })), 401, /another audience/],
    [signed(claims({ iss: "https://other.test" })), 401, /another issuer/],
    ...["exp", "aud", "iss"].map((name) => [signed(claims({ [name]: undefined })), 401, /lacks/]),
    ...[undefined, "", "a\u0000", 7].map((sub) => [signed(claims({ sub })), 401, /no caller|malformed/]),
    [signed(claims(), "EdDSA", "ed", "next"), 401, /no key/],
    [`${encode({ alg: "none" })}.${encode(claims())}.`, 401, /not known/],
    [withSecret("shared", SHARED_SECRET), 401, /no key/],
    [withSecret("ed", Buffer.from(publicKey("ed").x, "base64url")), 401, /no key/],
    [signed(claims({ scope: "openid manager" })), 403, /no role/],
  ]) {
    const answer = await ask(token);
    assert.match(answer.text, reason);
    assert.equal(answer.status, status, answer.text);
    assert.match(answer.headers["www-authenticate"], status === 401 ? /invalid_token/ : /insufficient_scope/);
  }
});

test("the subject owns the instance, and a token that an agent holds never approves", async () => {
  const both = signed(claims({ scope: "vsm:approve vsm:agent" }));
  const agent = await connect(workspace, "modern", { url: server.url, token: both });
  const started = await agent.call("refund_start", { order_id: "A1" });
  const { instance } = await agent.step(started, "refund_request", { amount: 70, reason: "Damaged" });
  const approve = (token) => server.send(`/instances/${instance}/approve`, { token, body: {} });
  assert.ok(!agent.tools.includes("refund_approve"));
  assert.equal((await approve(both)).status, 403);
  assert.equal((await approve(signed(claims({ sub: "mia", scope: "vsm:approve" })))).status, 200);
  const log = await workspace.output("log", instance, "--json", "--store", workspace.store);
  assert.deepEqual(log.match(/(?<="caller": ?")\w+/g), ["ann", "ann", "mia"]);
});

test("keys are fetched once the issuer is up, and again when it changes them", async (t) => {
  const workspace = new Workspace(t);
  let published = [];
  const issuer = await mock(workspace, {
    keys: () => (published.length ? { keys: published } : assert.fail()),
  });
  const config = `[auth.jwt]
issuer = "${ISSUER}"
keys = "${issuer.origin}/keys"
audience = "api://vsm"
caller_claim = "email"
roles_claim = "realm_access.roles"
roles = { staff = "agent" }
`;
  const server = await serve(workspace, config + host.bindings, REFUND);
  const others = {
    aud: "api://vsm",
    sub: undefined,
    email: "ann@shop.test",
    realm_access: { roles: ["staff"] },
  };
  const status = async (kid) => (await ask(signed(claims(others), "EdDSA", kid), server)).status;
  assert.equal(await status("ed"), 503);
  published = [publicKey("ed")];
  await eventually(async () => (await status("ed")) === 200);
  const fetches = issuer.calls.length;
  assert.deepEqual([await status("ed"), issuer.calls.length], [200, fetches]);
  published = [publicKey("next")];
  await eventually(async () => (await status("next")) === 200);
  assert.equal(await status("ed"), 401);
});
