/** An app with a door to each limit that a caller can reach. */
import { builder, defineAgent, defineApp, defineSession, tool, webhook } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

export const HOOK_SECRET = "only for these tests";

/** Told "fetch 100 times 3", it makes three calls that each return a hundred bytes. */
const model = scriptedModel(
  ({ messages }) => {
    const last = messages.at(-1);
    const [, bytes, times] = (last?.role === "user" && /fetch (\d+) times (\d+)/.exec(last.text)) || [];
    const call = (_: unknown, n: number) => ({ name: "fetch", input: { bytes: Number(bytes), n } });
    return times ? { calls: Array.from({ length: Number(times) }, call) } : "Noted.";
  },
  { record: false },
);

const desk = defineAgent({
  name: "desk",
  model,
  instructions: "Help.",
  lessons: true,
  compaction: false,
  tools: {
    fetch: tool({
      description: "Returns text.",
      input: z.object({ bytes: z.number(), n: z.number() }),
      effect: "read",
      visibleTo: ["user"],
      run: ({ bytes }) => "x".repeat(bytes),
    }),
  },
  triggers: { hook: webhook({ scheme: "github", secret: HOOK_SECRET, instruction: "Read this." }) },
});

const names = (count: number): string[] => Array.from({ length: count }, (_, n) => `n${n}`);

const box = defineSession({
  name: "box",
  roles: { user: { sessions: "all", start: true } },
  input: z.unknown(),
  events: {
    put: { from: ["user"], data: z.unknown() },
    list: { from: ["user"], data: z.array(z.object({ a: z.string(), b: z.string(), c: z.string() })) },
    invite: { from: ["user"], data: z.number() },
    follow: { from: ["user"], data: z.number() },
  },
  on: {
    put() {},
    list() {},
    invite(step, { data }) {
      for (const name of names(data)) step.addMember(name);
    },
    follow(step, { data }) {
      for (const name of names(data)) step.subscribe(name);
    },
  },
});

export default defineApp({ agents: [desk, box], extensions: [builder({ models: { fast: model } })] });
