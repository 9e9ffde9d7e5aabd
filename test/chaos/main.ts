/** `npm run chaos [-- --short --seed N --minutes N --events N --store postgres --only TEXT]`: real nodes under load and faults, and then an audit. */
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { connect } from "@nats-io/transport-node";
import { pino } from "pino";
import { createClient } from "troupe-runtime/client";
import { startClusterNode } from "../../dist/runtime/cluster/node.js";
import { clusterSettings } from "../../dist/runtime/cluster/settings.js";
import { signToken } from "../../dist/server/keys.js";
import { NodeProcess } from "../support/node-process.ts";
import { freePort, startNats } from "../support/servers.ts";
import { TICK_MS } from "./agents.ts";
import app from "./app.ts";
import { audit } from "./audit.ts";
import { BadDays } from "./bad-days.ts";
import { needlessUnknowns, readRuns, readTallies } from "./evidence.ts";
import { faultsOn } from "./faults.ts";
import { Load, type Pick } from "./load.ts";
import { auditRuns } from "./run-audit.ts";
import { stores } from "./stores.ts";
import { storyteller } from "./stories.ts";

const { values: flags } = parseArgs({
  options: {
    short: { type: "boolean" },
    seed: { type: "string" },
    minutes: { type: "string" },
    events: { type: "string" },
    store: { type: "string", default: "redis" },
    only: { type: "string", default: "" },
  },
});
const goal = flags.short ? { events: 3000, rounds: 1, calmMs: 1000 } : { events: 1_000_000, rounds: 4, calmMs: 5000 };
goal.events = Number(flags.events ?? goal.events);
if (!Object.hasOwn(stores, flags.store)) throw new Error(`--store takes ${Object.keys(stores).join(" or ")}.`);
const seed = Number(flags.seed ?? Date.now() % 1_000_000);
/** The first node has no worker, so its effects always go through BullMQ. */
const ROLES = ["api,actors", "workers", "api,actors,workers", "api,actors,workers"];
const SETTLE_MS = 60_000;
/** A run in which one of these never happened has not tested it. */
const FEATURES = ["invalidated", "compacted sessions", "wire failed"].concat(
  ["pay", "note", "tick", "clerk", "file", "remember"].map((tool) => `${tool} succeeded`),
);

function picker(state: number): Pick {
  return (choices) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return choices[Math.floor((state / 2 ** 32) * choices.length)];
  };
}

const folder = mkdtempSync(join(tmpdir(), "troupe-chaos-"));
const ledger = join(folder, "ledger");
const log = (text: string): void => appendFileSync(join(folder, "log"), text);
for (const file of [ledger, `${ledger}-tools`]) writeFileSync(file, "");
console.log(`Seed ${seed}. The nodes' log is in ${folder}, which is kept if the run fails.`);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const [store, nats] = await Promise.all([stores[flags.store](), startNats()]);
const secret = crypto.randomUUID();
const nodes: NodeProcess[] = [];
for (const [at, roles] of ROLES.entries()) {
  const env = {
    ...store.env,
    NATS_URL: nats.url,
    TROUPE_JWT_SECRET: secret,
    CHAOS_LEDGER: ledger,
    CHAOS_NODE: `${at}`,
  };
  nodes.push(
    new NodeProcess({
      app: fileURLToPath(new URL("app.ts", import.meta.url)),
      port: await freePort(),
      env,
      roles,
      log,
    }),
  );
}
await Promise.all(nodes.map((node) => node.start()));

const pickTraffic = picker(seed + 1);
const apis = nodes.filter((_, at) => ROLES[at].includes("api"));
const balancer = (path: string, init?: RequestInit): Promise<Response> =>
  fetch(pickTraffic(apis.filter(({ alive }) => alive)).url + path, init);
const token = await signToken({ sub: "caller", roles: ["user", "operator"] }, { secret });
const client = createClient({ url: "", token, fetch: balancer });
const feed = await connect({ servers: nats.url, maxReconnectAttempts: -1, reconnectTimeWait: 100 });
const load = new Load(client, feed, pickTraffic, await storyteller({ secret, fetch: balancer, nats: feed }));
const pick = picker(seed);
const killed = new Set<string>();
const badDays = new BadDays({
  nodes,
  load,
  outageFile: `${ledger}-outage`,
  // Once in a full run, the tools take longer than any fixed drain of a minute would allow.
  longToolMs: (round) => (round === 0 && !flags.short ? 70_000 : 6_000),
  clientOf: async (tenant) =>
    createClient({
      url: "",
      fetch: balancer,
      token: await signToken({ sub: "caller", tenant, roles: ["user"] }, { secret }),
    }),
});
const faults = Object.entries({ ...faultsOn({ nodes, store, killed, nats, load }), ...badDays.faults() }).filter(
  ([name]) => name.includes(flags.only),
);
if (faults.length === 0) throw new Error(`No fault has "${flags.only}" in its name.`);
const pauses = new Map<string, number[]>(faults.map(([name]) => [name, []]));

await load.pauseDuring(() => sleep(1000));
const began = Date.now();
const inTime = (): boolean => Date.now() - began < Number(flags.minutes ?? Infinity) * 60_000;
for (let round = 0; inTime() && (round < goal.rounds || load.acknowledged.length < goal.events); round++) {
  for (const left = [...faults]; inTime() && left.length > 0; ) {
    const [[name, fault]] = left.splice(left.indexOf(pick(left)), 1);
    log(`${JSON.stringify({ time: Date.now(), fault: name })}\n`);
    const pauseMs = await fault(round);
    pauses.get(name)?.push(pauseMs);
    console.log(`${name}: paused ${pauseMs} ms, ${load.acknowledged.length} events acknowledged so far`);
    await sleep(goal.calmMs);
  }
}
const ticks = { everyMs: TICK_MS, from: began, to: Date.now() };
await Promise.all([load.stop(), sleep(TICK_MS)]);
await client.request("POST", "/v1/schedules/desk.clock/pause");

const settings = clusterSettings({ ...store.env, NATS_URL: nats.url });
const { runtime } = await startClusterNode({ app, settings, roles: ["api"], logger: pino({ enabled: false }) });
const linesOf = (file: string): string[] => readFileSync(file, "utf8").split("\n").filter(Boolean);
let result: ReturnType<typeof audit>;
let agents: ReturnType<typeof auditRuns>;
let runs: string[];
const deadline = Date.now() + SETTLE_MS;
do {
  await sleep(3000);
  const [sessions, stored] = await Promise.all([readTallies(runtime), readRuns(runtime)]);
  runs = linesOf(ledger);
  result = audit({ acknowledged: load.acknowledged, sessions, ledger: runs });
  agents = auditRuns({ runs: stored, ledger: linesOf(`${ledger}-tools`), ticks });
} while (result.violations.stuck.length + agents.violations.runStuck.length > 0 && Date.now() < deadline);

const neverSeen = FEATURES.filter((what) => !agents.seen[what]);
const p99 = (values: number[]): number =>
  Math.round(values.toSorted((a, b) => a - b)[Math.floor(values.length * 0.99)] ?? 0);
const quietP99Ms = { alone: p99(badDays.quietMs.alone), crowded: p99(badDays.quietMs.crowded) };
const violations = {
  ...result.violations,
  ...agents.violations,
  unknownThoughItsWorkerLived: await needlessUnknowns(runtime, [...runs, ...linesOf(`${ledger}-tools`)], killed),
  harmed: badDays.harmed,
  quietTenantStarved: quietP99Ms.crowded > 3 * quietP99Ms.alone ? [JSON.stringify(quietP99Ms)] : [],
  neverSeen,
  clientErrors: load.errors,
};
const failed = Object.values(violations).some((ids) => ids.length > 0);
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
console.table(
  Object.fromEntries(
    [...pauses].map(([name, ms]) => [
      name,
      { times: ms.length, medianPauseMs: median(ms), longestPauseMs: Math.max(...ms) },
    ]),
  ),
);
console.log({
  acknowledged: load.acknowledged.length,
  faults: [...pauses.values()].flat().length,
  effectRuns: runs.length,
  onTheWorkerOnlyNode: runs.filter((line) => line.endsWith(" 1")).length,
  effects: result.jobs,
  quietP99Ms,
  stories: load.stories,
  agents: agents.seen,
});
for (const [promise, ids] of Object.entries(violations)) console.log(`${promise}: ${ids.length}`, ...ids.slice(0, 5));
console.log(failed ? "FAILED" : "PASSED");

await Promise.all([runtime.halt(), feed.close(), ...nodes.map((node) => node.stop("SIGKILL"))]);
await Promise.all([store.stop(), nats.stop()]);
if (!failed) rmSync(folder, { recursive: true });
process.exit(failed ? 1 : 0);
