/**
 * The pure core, as transcripts. In each file under transcripts/, a line that starts with `>` is an input and the lines
 * below it are all that the step changed. `vitest -u` writes the answers anew, so a change of behaviour shows as a diff.
 */
import { readdirSync, readFileSync } from "node:fs";
import { defineItem, defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { assign } from "xstate";
import { z } from "zod";
import { toMs } from "../../src/machines/duration.ts";
import { readJson, writeJson } from "../../src/machines/json.ts";
import { viewItem, viewRoot } from "../../src/machines/view.ts";
import { PureSession } from "./pure-session.ts";

const orderChanged = { from: ["shop"] };

const refund = defineItem({
  kind: "refund",
  data: z.object({ cents: z.number(), receipt: z.string().optional() }),
  events: { approve: { from: ["manager"] } },
  listens: { orderChanged },
  topics: () => ["order:7"],
  effects: { pay: { run() {} } },
  machine: (chart) =>
    chart({
      initial: "pending",
      states: {
        pending: { after: { "3d": "expired" }, on: { approve: "paying", orderChanged: "invalidated" } },
        paying: {
          invoke: {
            src: "pay",
            input: ({ context }) => context.cents,
            onDone: { target: "paid", actions: assign({ receipt: ({ event }) => event.output }) },
            onError: "failed",
          },
          initial: "queued",
          states: { queued: { on: { "effect.started": "started", orderChanged: "#refund.invalidated" } }, started: {} },
        },
        paid: { type: "final" },
        failed: { type: "final" },
        expired: { type: "final" },
        invalidated: { type: "final" },
      },
    }),
  views: { manager: ({ data }) => data, customer: ({ state }) => `Your refund is ${state}.` },
  index: ({ state }) => (state === "pending" ? [{ list: "inbox", audience: ["manager"] }] : []),
});

const desk = defineSession({
  name: "desk",
  roles: { customer: { sessions: "own", start: true }, manager: { sessions: "all" }, shop: { sessions: "all" } },
  state: z.object({ total: z.number().default(0) }),
  items: [refund],
  events: {
    request: {
      from: ["customer"],
      data: z.object({ euros: z.number() }).transform(({ euros }) => ({ cents: euros * 100 })),
    },
    beginRun: { from: ["customer"] },
  },
  on: {
    request(step, { data }) {
      step.setState({ total: step.state.total + data.cents });
      step.add(refund.create(data));
      if (data.cents > 100_000) step.refuse("That is more than the order was worth.");
      if (data.cents < 0) throw new Error("A bug in the handler.");
    },
    beginRun: (step) => step.setCause({ run: step.mint("r") }),
  },
});

const ROLES = { ann: "customer", bob: "customer", max: "manager", shop: "shop", olga: "operator" };

function perform(session, line) {
  const [who, verb, ...words] = line.split(" ");
  const { state } = session;
  if (who === "wait") return session.advance(toMs(verb, "The wait")).flatMap(describe);
  if (who === "topic")
    return describe(session.step({ kind: "caughtUp", send: words[0], topic: "order:7", complete: true }));
  if (who === "worker") {
    const [effect, output] = words;
    if (verb === "starts") return describe(session.step({ kind: "started", effect, nonce: "nonce" }));
    const outcome = verb === "returns" ? { type: "succeeded", output } : { type: "lost", stopped: false };
    return describe(session.step({ kind: "outcome", effect, outcome }));
  }
  const caller = { sub: who, roles: [ROLES[who]], tenant: "default" };
  if (verb === "looks") {
    const items = [...state.open.values()].flatMap((item) => viewItem(desk, item, caller, state) ?? []);
    const { can } = viewRoot(desk, state.head.root, caller, state);
    return [
      `session can [${can}]`,
      ...items.map((item) => `${item.id} shows ${writeJson(item.view)} can [${item.can}]`),
    ];
  }
  const item = /^i\d+$/.test(words[0]) ? words.shift() : undefined;
  const data = words.length > 0 ? readJson(words.join(" ")) : undefined;
  return describe(session.step({ kind: "event", caller, event: { type: verb, item, data } }));
}

function describe({ entry, effects, faults, sends, index }) {
  const lines = [`stored #${entry.seq} ${entry.event.type}${entry.error ? `, but not applied: ${entry.error}` : ""}`];
  if (entry.event.written)
    lines.push(`written ${writeJson(entry.event.written)} parsed ${writeJson(entry.event.data)}`);
  if (entry.origin) lines.push(`members ${entry.origin.members.join(", ")}`);
  for (const { id, value, data, open, timers = {} } of entry.items ?? []) {
    const deadlines = Object.values(timers).map(({ at }) => ` deadline ${at / 3_600_000}h`);
    lines.push(`${id} ${writeJson(value)} ${writeJson(data)}${deadlines.join("")}${open ? "" : " closed"}`);
  }
  for (const [id, effect] of effects) {
    const stage = !effect ? "gone" : effect.unknown ? "unknown" : effect.started ? "started" : "waits for a worker";
    lines.push(`effect ${id} ${stage}`);
  }
  for (const [id, fault] of faults) lines.push(`fault ${id} ${fault ? "blocks every start" : "gone"}`);
  for (const { id, to, catchUpFrom } of sends)
    lines.push(`send ${id} asks ${to.topic} for events since ${catchUpFrom / 3_600_000}h`);
  for (const [key, value] of index) {
    const [, kind, name] = key.split("/");
    if (kind === "l" || kind === "t") lines.push(`${value === null ? "leaves" : "joins"} ${decodeURIComponent(name)}`);
  }
  return lines;
}

test.each(readdirSync("test/machines/transcripts"))("%s", async (name) => {
  const session = new PureSession(desk);
  const script = readFileSync(`test/machines/transcripts/${name}`, "utf8")
    .split("\n")
    .filter((line) => !line.startsWith("  "));
  const transcript = script.flatMap((line) => {
    if (!line.startsWith("> ")) return line;
    try {
      return [line, ...perform(session, line.slice(2)).map((answer) => `  ${answer}`)];
    } catch (error) {
      if (!error.code) throw error;
      return [line, `  refused, ${error.code}: ${error.message}`];
    }
  });
  await expect(transcript.join("\n")).toMatchFileSnapshot(`transcripts/${name}`);
});
