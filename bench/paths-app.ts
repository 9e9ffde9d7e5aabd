/** The app and the operations that `paths.ts` times. A tenant of size n has n waiting sessions and one of n turns. */
import { randomBytes, randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { setImmediate as nextTick } from "node:timers/promises";
import { z } from "zod";
import {
  type Caller,
  defineAgent,
  defineApp,
  downloadArtifact,
  explain,
  exportSessions,
  forkSession,
  type Model,
  type Runtime,
  tool,
  uploadArtifact,
} from "../src/index.ts";

export interface World {
  readonly runtime: Runtime;
  readonly size: number;
  readonly tenant: string;
  readonly file: string;
  as(role: string): Caller;
  http(role: string, path: string, body?: object): Promise<void>;
  cli(role: string, ...args: string[]): Promise<unknown>;
  publish?(subject: string, message: object): Promise<unknown>;
}

/** A message such as "pay 3" makes that many calls of that tool. */
const model: Model = {
  name: "instant",
  contextWindow: 10_000_000,
  async generate({ messages }) {
    const [, name, count] = /^<message[^>]*>(\w+) (\d+)/.exec(messages.at(-1)?.text ?? "") ?? [];
    if (!name) return { text: "Done." };
    const call = (_: unknown, at: number) => ({
      id: `${messages.length}-${at}`,
      name,
      arguments: `{"task":"${randomUUID()}"}`,
    });
    return { text: "", toolCalls: Array.from({ length: Number(count) }, call) };
  },
};

const input = z.object({ task: z.string() });
const roles = { user: { sessions: "own", chat: true }, staff: { sessions: "all" }, feed: { sessions: "all" } } as const;
const clerk = defineAgent({
  name: "clerk",
  model,
  instructions: "Work.",
  roles,
  events: { news: { from: ["feed"], model: false } },
  subagents: [defineAgent({ name: "aide", model, instructions: "Help.", roles })],
  tools: {
    look: tool({ description: "Look.", input, effect: "read", run: ({ task }) => task }),
    pay: tool({
      description: "Pay.",
      input,
      topics: () => ["all"],
      approval: { from: ["staff"], expiresAfter: "3d" },
      run: () => "paid",
    }),
  },
});

export const app = defineApp({ agents: [clerk], natsRoles: ["feed"] });

const long = { agent: "clerk", session: "long" };
const LONG = "/agents/clerk/sessions/long";
/** A tool call of the long session's first turn. */
const EARLY_CALL = "clerk/long/i2";
const fresh = () => ({ agent: "clerk", session: randomUUID() });
const say = (text: string) => ({ type: "message", data: { text } });
const news = { type: "news" };

export async function fill({ runtime, size, as }: World): Promise<void> {
  for (let turn = 0; turn < size; turn++) await runtime.ask(as("user"), long, say("look 1"), { limit: 0 });
  await Promise.all(Array.from({ length: size }, () => runtime.ask(as("user"), fresh(), say("pay 1"))));
}

type Path = { readonly grows?: true } & {
  readonly [Through in "library" | "HTTP" | "CLI" | "NATS"]?: (world: World) => Promise<unknown>;
};

export const PATHS: Readonly<Record<string, Path>> = {
  "An event in a long session": {
    library: (w) => w.runtime.send(w.as("feed"), long, news),
    HTTP: (w) => w.http("feed", `${LONG}/events`, news),
    CLI: (w) => w.cli("feed", "send", "clerk", "long", "news"),
    async NATS(w) {
      const seq = async (): Promise<number | undefined> => (await w.runtime.peek({ tenant: w.tenant, ...long }))?.seq;
      const before = await seq();
      await w.publish?.(`troupe.in.${w.tenant}.feed.clerk.long`, { id: randomUUID(), ...news });
      while ((await seq()) === before) await nextTick();
    },
  },
  "A turn in a long session": {
    library: (w) => w.runtime.ask(w.as("user"), long, say("look 1")),
    HTTP: (w) => w.http("user", `${LONG}/events?wait=settled`, say("look 1")),
  },
  "A page of its view": {
    library: (w) => w.runtime.view(w.as("user"), long),
    HTTP: (w) => w.http("user", LONG),
    CLI: (w) => w.cli("user", "show", "clerk", "long"),
  },
  "A view of its past": { HTTP: (w) => w.http("auditor", `${LONG}?at=${w.size * 3}`) },
  "A page of its journal": { HTTP: (w) => w.http("auditor", `${LONG}/journal?after=${w.size}`) },
  "Explaining an early call": {
    library: (w) => explain(w.runtime, w.as("auditor"), EARLY_CALL),
    CLI: (w) => w.cli("auditor", "explain", EARLY_CALL),
  },
  "A page of sessions": {
    library: (w) => w.runtime.sessions(w.as("staff"), "clerk"),
    HTTP: (w) => w.http("staff", "/agents/clerk/sessions"),
    CLI: (w) => w.cli("staff", "sessions", "clerk"),
  },
  "A page of the inbox": { HTTP: (w) => w.http("staff", "/lists/inbox"), CLI: (w) => w.cli("staff", "inbox") },
  "A topic with n subscribers": {
    grows: true,
    library: (w) => w.runtime.publish(w.as("feed"), "all", news),
    HTTP: (w) => w.http("feed", "/topics/all/events", news),
  },
  "n/10 parallel calls": {
    grows: true,
    library: (w) => w.runtime.ask(w.as("user"), fresh(), say(`look ${w.size / 10}`)),
  },
  "n/10 approvals in one session": {
    grows: true,
    async library(w) {
      const session = fresh();
      await w.runtime.ask(w.as("user"), session, say(`pay ${w.size / 10}`));
      const { items } = await w.runtime.view(w.as("staff"), session);
      for (const { id } of items)
        await w.runtime.ask(w.as("staff"), session, { type: "approve", item: id }, { limit: 0 });
    },
  },
  "n/50 delegations": { grows: true, library: (w) => w.runtime.ask(w.as("user"), fresh(), say(`aide ${w.size / 50}`)) },
  "An artifact of 10n KB, up and down": {
    grows: true,
    async library(w) {
      const session = fresh();
      await w.runtime.start(w.as("user"), session);
      const { id } = await uploadArtifact(w.runtime, w.as("user"), session, randomBytes(w.size * 10_000), {
        name: "scan.bin",
      });
      await downloadArtifact(w.runtime, w.as("user"), session, id);
    },
  },
  "Exporting the long session": {
    grows: true,
    async library(w) {
      for await (const _ of await exportSessions(w.runtime, w.as("auditor"), long));
    },
    CLI: (w) => w.cli("auditor", "export", w.file, "clerk", "long").then(() => rmSync(w.file)),
  },
  "Forking it": { grows: true, library: (w) => forkSession(w.runtime, w.as("operator"), long) },
};
