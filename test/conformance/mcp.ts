/**
 * Runs the official MCP conformance suite on Troupe as a client and as a server: `npm run test:mcp [SCENARIO...]`.
 * The suite listens on every interface and names outside hosts in its bad answers, so it runs with only loopback.
 */
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { defineAgent, serve, signToken } from "troupe-runtime";
import { createStage, scriptedModel } from "troupe-runtime/testing";
import { condaProgram } from "../support/conda.ts";
import { findProgram } from "../support/server-programs.ts";

const SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12";
const FOLDER = resolve(".cache/mcp-conformance");
const PROGRAM = `${FOLDER}/node_modules/@modelcontextprotocol/conformance/dist/index.js`;

/**
 * The scenarios about what Troupe offers. Most others are about resources, prompts, sampling, tasks or a test server's
 * own tools. `dns-rebinding-protection` is for servers that take requests with no token, and the one on keeping a schema
 * verbatim does not apply to a client that rewrites schemas for models.
 */
const SCENARIOS = {
  client: `initialize tools_call elicitation-sep1034-client-defaults sse-retry request-metadata sep-2322-client-request-state
    http-standard-headers http-custom-headers http-invalid-tool-headers json-schema-ref-no-deref
    auth/client-credentials-basic auth/client-credentials-jwt auth/metadata-default auth/metadata-var1 auth/metadata-var2
    auth/metadata-var3 auth/basic-cimd auth/scope-from-www-authenticate auth/scope-from-scopes-supported
    auth/scope-omitted-when-undefined auth/scope-step-up auth/scope-retry-limit auth/token-endpoint-auth-basic
    auth/token-endpoint-auth-post auth/token-endpoint-auth-none auth/pre-registration auth/resource-mismatch
    auth/iss-supported auth/iss-wrong-issuer auth/metadata-issuer-mismatch`,
  server: "server-initialize server-stateless ping tools-list caching http-header-validation",
};

// The suite needs Node 22 or later.
const node = condaProgram("node24", "nodejs=24", "node");

if (!process.env.TROUPE_ISOLATED) {
  if (!existsSync(PROGRAM)) execFileSync("npm", ["install", "--silent", "--ignore-scripts", "--prefix", FOLDER, SUITE]);
  const { command, env } = findProgram("bwrap");
  const isolation = "--dev-bind / / --unshare-net --die-with-parent --setenv TROUPE_ISOLATED 1".split(" ");
  const again = [process.execPath, "node_modules/.bin/jiti", "test/conformance/mcp.ts", ...process.argv.slice(2)];
  process.exit(spawnSync(command, [...isolation, ...again], { env, stdio: "inherit" }).status ?? 1);
}

const stage = await createStage(
  defineAgent({ name: "desk", description: "Answers.", instructions: "Help.", model: scriptedModel(() => "Hello.") }),
);
const tokens = { secret: "a-secret-that-is-long-enough-for-hs256" };
const server = await serve(stage.runtime, { port: 0, host: "127.0.0.1", tokens });
const authorization = `Bearer ${await signToken({ sub: "suite", roles: ["user"] }, tokens)}`;
// The suite has no option for a token, so this adds one and changes nothing else.
const signer = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization };
  const onward = request(`${server.url}/v1/agents/desk/mcp`, { method: incoming.method, headers }, (answer) => {
    outgoing.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    answer.on("error", () => outgoing.destroy()).pipe(outgoing);
  });
  outgoing.on("close", () => onward.destroy());
  incoming.pipe(onward.on("error", () => outgoing.destroy()));
});
await once(signer.listen(0, "127.0.0.1"), "listening");

const targets = {
  client: ["--command", `${process.execPath} test/conformance/mcp-client.mjs`, "--timeout", "90000"],
  server: ["--url", `http://127.0.0.1:${(signer.address() as AddressInfo).port}/mcp`],
};
const chosen = process.argv.slice(2);
let failed = false;
for (const side of ["client", "server"] as const) {
  const names = SCENARIOS[side].split(/\s+/).filter((name) => chosen.length === 0 || chosen.includes(name));
  const totals = { scenarios: 0, checks: 0 };
  for (const name of names) {
    const suite = spawn(node, [PROGRAM, side, "--scenario", name, ...targets[side]], {
      stdio: ["ignore", "pipe", "pipe"],
    });
    const [out, err, [code]] = await Promise.all([text(suite.stdout), text(suite.stderr), once(suite, "close")]);
    const output = out + err;
    const [counts = "no result", passed = 0, failures = 0] = /Passed: (\d+)\/\d+, (\d+) failed/.exec(output) ?? [];
    // These checks call diagnostic tools that only a server made for the suite has, or list prompts and resources.
    const untestable =
      output.match(/Error: (Not testable: server does not list|(prompts|resources)\/\S+ returned \S+ error -32601)/g)
        ?.length ?? 0;
    const ok = code === 0 || (untestable > 0 && untestable === Number(failures));
    console.log(
      `${ok ? "ok  " : "FAIL"} ${side} ${name}: ${counts}${untestable ? `, ${untestable} of them about what is not offered` : ""}`,
    );
    if (!ok) console.log(output);
    failed ||= !ok;
    totals.scenarios += Number(ok);
    totals.checks += Number(passed);
  }
  console.log(`As a ${side}: ${totals.scenarios} of ${names.length} scenarios pass, with ${totals.checks} checks.`);
}
signer.close().closeAllConnections();
await server.close();
await stage.close();
process.exit(failed ? 1 : 0);
