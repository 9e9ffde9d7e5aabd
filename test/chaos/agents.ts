/** Agents with every feature on. Their tools write to a ledger that Troupe knows nothing about. */
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  defineAgent,
  defineWorkflow,
  type Model,
  ModelError,
  schedule,
  type ToolContext,
  tool,
  webhook,
} from "troupe-runtime";
import { z } from "zod";

export const TICK_MS = 2000;
export const HOOK_SECRET = `whsec_${Buffer.from("only for the chaos run").toString("base64")}`;

/** Calls the tool that its new input names, as in "do pay 7", and otherwise says that it is done. */
export const model: Model = {
  name: "obedient",
  scripted: true,
  async generate({ messages, tools }, { onToken }) {
    const unanswered = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
    const text = unanswered.map((message) => message.text).join("\n");
    const [, name, id] = /do (\w+) ([\w-]+)/.exec(text) ?? /(tick)ing/.exec(text) ?? [];
    const usage = { inputTokens: 100, outputTokens: 10 };
    await sleep(10);
    if (existsSync(`${process.env.CHAOS_LEDGER}-outage`)) throw new ModelError("transient", "The provider is down.");
    if (!tools.some((offered) => offered.name === name)) {
      onToken("Done.");
      return { text: "Done.", usage };
    }
    const inputs = {
      tick: { id: /scheduledFor\W+([\dT:.-]+Z)/.exec(text)?.[1] },
      remember: { lesson: `They like the number ${id?.at(-1)}.` },
    };
    const call = { id: `c${messages.length}`, name, arguments: JSON.stringify(inputs[name] ?? { id }) };
    return { text: "", toolCalls: [call], usage };
  },
};

const subject = z.object({ id: z.string() });
const acting = {
  description: "Acts on the outside world.",
  input: subject,
  async run({ id }: { id: string }, { idempotencyKey }: ToolContext) {
    appendFileSync(
      `${process.env.CHAOS_LEDGER}-tools`,
      `${id} ${idempotencyKey} ${process.pid} ${process.env.CHAOS_NODE}\n`,
    );
    await sleep(Math.random() * 100);
    return "Acted.";
  },
};
const approval = { from: ["manager"], expiresAfter: "1d", invalidatedBy: ["changed"] } as const;
const events = { changed: { from: ["feed"], model: false } } as const;

const clerk = defineAgent({
  name: "clerk",
  model,
  instructions: "File it.",
  input: subject,
  task: ({ id }) => `do file filed-${id}`,
  tools: { file: tool({ ...acting, effect: "idempotent" }) },
});

export const desk = defineAgent({
  name: "desk",
  model,
  instructions: "Do as you are told.",
  roles: { user: { sessions: "own", chat: true }, manager: { sessions: "all", chat: true }, feed: { sessions: "all" } },
  events,
  tools: {
    pay: tool({ ...acting, approval, topics: ({ id }) => [`order:${id}`] }),
    wire: tool(acting),
    note: tool(acting),
    tick: tool(acting),
  },
  policy: ({ capability }) => (capability === "wire" ? { deny: "Nobody may wire." } : "allow"),
  subagents: [clerk],
  budget: { perRun: { turns: 100 }, perDay: { tokens: 1e12 } },
  maxOutputTokens: 100,
  lessons: { visibleTo: ["manager"] },
  compaction: { window: 4000 },
  triggers: {
    clock: schedule({ every: TICK_MS, missed: "all", overlap: "allow", instruction: "Keep ticking." }),
    hook: webhook<{ id: string }>({
      secret: HOOK_SECRET,
      instruction: "Read this.",
      map: ({ id }) => ({ session: id, data: `do note ${id}` }),
    }),
  },
});

export const purchase = defineWorkflow({
  name: "purchase",
  input: subject,
  roles: {
    user: { sessions: "own", start: true },
    manager: { sessions: "all", start: true },
    feed: { sessions: "all" },
  },
  events: { changed: { from: ["feed"] } },
  steps: (flow) =>
    flow
      .agent("read", clerk, { input: ({ input }) => input })
      .wait("cool", 200)
      .approval("sign", { ...approval, show: ({ input }) => input })
      .tool("pay", tool(acting), { input: ({ input }) => input }),
});
