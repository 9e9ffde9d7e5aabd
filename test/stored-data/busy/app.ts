/** The app that was stopped in the middle of its work. Its names and shapes are in that data, so they must not change. */
import { defineAgent, defineApp, defineWorkflow, schedule, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

const roles = {
  customer: { sessions: "own", chat: true },
  manager: { sessions: "all" },
  shop: { sessions: "all" },
} as const;
const events = { orderChanged: { from: ["shop"] } } as const;
const order = z.object({ order: z.string() });
/** What is written differs from what is parsed, so a second parse, or none, would show in the amount. */
const priced = order.extend({ amount: z.number().default(5).transform((euros) => euros * 100) });

/** While `troubled`, some tools never return, the model fails or hangs on some requests, and a handler throws. */
export function office({ troubled = false } = {}) {
  /** What the tools did to the outside world. */
  const acts: string[] = [];
  const never = new Promise<never>(() => {});
  const acting = (name: string, hangs = false) => ({
    description: `${name} an order.`,
    input: order,
    run(input: object) {
      acts.push([name, ...Object.values(input).map((part) => (part instanceof Date ? part.getUTCFullYear() : part))].join(" "));
      return hangs && troubled ? never : "Done.";
    },
  });
  const approval = { from: ["manager"], invalidatedBy: ["orderChanged"] } as const;
  const model = scriptedModel(({ messages }) => {
    const last = messages.at(-1);
    const [, name, id] = (last?.role === "user" && /Please (\w+) (\w+)/.exec(last.text)) || [];
    if (troubled && id === "thinking") return acts.push("think") && never;
    if (troubled && id === "failed") return Object.assign(new Error("The key is wrong."), { status: 401 });
    if (name === "ask") return { calls: [{ name: "ask_person", input: { question: "Which size?" } }] };
    if (name === "clerk" || name === "runner") return { calls: [{ name, input: { task: `Please send ${id}` } }] };
    const extra = name === "book" ? { day: "2031-05-04" } : name === "pay" || name === "payout" ? { amount: 5 } : {};
    return name ? { calls: [{ name, input: { order: id, ...extra } }] } : `Noted: ${last?.text}`;
  });
  const helper = (name: string) =>
    defineAgent({ name, model, instructions: "Send things.", roles, events, tools: { send: tool({ ...acting("send"), approval }) } });
  const [clerk, runner] = [helper("clerk"), helper("runner")];
  const flowRoles = { customer: { sessions: "own", start: true }, manager: roles.manager, shop: roles.shop } as const;
  const payout = defineWorkflow({
    name: "payout",
    input: priced,
    roles: flowRoles,
    steps: (flow) =>
      flow.tool("wire", tool({ ...acting("wire"), input: order.extend({ amount: z.number() }) }), { input: ({ input }) => input }),
  });
  const purchase = defineWorkflow({
    name: "purchase",
    input: order,
    roles: flowRoles,
    events: { ...events, arrived: { from: ["shop"] } },
    steps: (flow) =>
      flow
        .approval("sign", { ...approval, show: ({ input }) => input })
        .agent("dispatch", clerk, { input: ({ input }) => ({ task: `Please send ${input.order}` }) })
        .waitFor("arrival", "arrived")
        .tool("file", tool(acting("file")), { input: ({ input }) => input }),
  });
  const desk = defineAgent({
    name: "desk",
    model,
    instructions: "Help with orders.",
    roles,
    state: z.object({ notes: z.number().default(0) }),
    events: { ...events, note: { from: ["shop"] } },
    on: {
      note(step) {
        if (troubled) throw new Error("A bug.");
        step.setState({ notes: step.state.notes + 1 });
      },
    },
    questions: { from: ["customer"] },
    tools: {
      pay: tool({ ...acting("pay"), input: priced, approval }),
      book: tool({ ...acting("book"), input: order.extend({ day: z.coerce.date() }), approval }),
      count: tool(acting("count")),
      charge: tool(acting("charge", true)),
      look: tool({ ...acting("look", true), effect: "read" }),
      label: tool({ ...acting("label", true), effect: "idempotent" }),
    },
    subagents: [clerk, { agent: runner, background: true }],
    workflows: [{ agent: payout, approval }],
  });
  const frugal = (name: string, budget: object) =>
    defineAgent({ name, model, instructions: "Be brief.", roles, budget, tools: { count: tool(acting("count")) } });
  const nightly = defineAgent({
    name: "nightly",
    model,
    instructions: "Post the report.",
    roles: { manager: roles.manager },
    tools: { post: tool({ ...acting("post"), approval: { from: ["manager"] } }) },
    triggers: { report: schedule({ every: "1d", instruction: "Please post report" }) },
  });
  const agents = [desk, purchase, frugal("perRun", { perRun: { turns: 1 } }), frugal("perDay", { perDay: { turns: 1 } }), nightly];
  return { app: defineApp({ agents }), acts, model };
}
