/** Composes an app from a recipe: a desk that may pay by itself, through a clerk, or through a workflow. */
import { LRUCache } from "lru-cache";
import { z } from "zod";
import {
  type App,
  DefinitionError,
  defineAgent,
  defineApp,
  defineWorkflow,
  schedule,
  ToolError,
  tool,
  webhook,
} from "../../src/index.ts";
import { witnessFeature } from "../../src/testing/promises/witness.ts";
import { storyModel } from "./model.ts";
import type { Recipe } from "./recipe.ts";
import { books, till } from "./till.ts";
import { approvalRule, deskTools, passedOnSchema, payTool, policyOf, writtenSchema } from "./tools.ts";
import { wikiUrl } from "./wiki-server.ts";
import { current, TOKEN_PREFIX } from "./world.ts";

export const WEBHOOK_SECRET = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;
export const WEBHOOK_CUSTOMER = { sub: "wendy", roles: ["customer"] };
export const SCHEDULE_MANAGER = { sub: "sam", roles: ["manager"] };
export const SCHEDULED_REF = "ticket-0x";

const fact = z.object({ order: z.string(), id: z.string() });
const factsFrom = (from: string[]) => ({ orderChanged: { from, data: fact }, chargedBack: { from, data: fact } });
const rolesWith = (right: "chat" | "start") => ({
  customer: { sessions: "own", [right]: true },
  manager: { sessions: "all", [right]: true },
  finance: { sessions: "all" },
  shop: { sessions: "all" },
});

const apps = new LRUCache<string, App>({ max: 50 });

export async function appOf(recipe: Recipe): Promise<App> {
  const key = JSON.stringify({ ...recipe, slip: false });
  const wiki = recipe.mcp ? await wikiUrl() : undefined;
  current.isDefining = true;
  const app = apps.get(key) ?? compose(recipe, wiki);
  current.isDefining = false;
  apps.set(key, app);
  return app;
}

function compose(recipe: Recipe, wiki: string | undefined): App {
  const input = writtenSchema(recipe);
  const pay = payTool(recipe, input, approvalRule(recipe));
  const clerk = defineAgent({
    name: "clerk",
    model: storyModel("clerk"),
    instructions: "Pay.",
    roles: rolesWith("chat"),
    events: factsFrom(recipe.topics ? ["shop"] : []),
    input,
    tools: { pay },
    ...(recipe.questions && { questions: true, whenUnsure: { delegation: "ask" } }),
  });
  const payout = recipe.payout && payoutWorkflow(recipe, clerk);
  const gated = (agent, isGated: boolean) => (isGated ? { agent, approval: approvalRule(recipe, "manager") } : agent);
  const desk = defineAgent({
    name: "desk",
    model: storyModel("desk"),
    instructions: "Help.",
    roles: rolesWith("chat"),
    events: { ...factsFrom(["shop"]), payoutRequested: { from: ["manager"], data: z.object({ ref: z.string() }) } },
    on: {
      chargedBack() {},
      ...(recipe.factHandler && {
        orderChanged() {
          if (recipe.factHandler === "throws") throw new Error("A bug.");
        },
      }),
    },
    tools: { ...deskTools(recipe), ...(recipe.deskPays && { pay }) },
    ...(recipe.questions && { questions: true }),
    whileBusy: recipe.whileBusy,
    triggers: triggersOf(recipe),
    ...(recipe.clerk && {
      subagents: [
        recipe.clerk === "in the background"
          ? { agent: clerk, background: true }
          : gated(clerk, recipe.clerk === "approved"),
      ],
    }),
    ...(payout && { workflows: [gated(payout, recipe.payout === "approved")] }),
    ...(recipe.lessons && { lessons: { visibleTo: ["manager"] } }),
    ...(recipe.budget && { budget: recipe.budget === "per run" ? { perRun: { turns: 3 } } : { perDay: { turns: 6 } } }),
    ...(recipe.compaction && { compaction: { window: 4_000 } }),
    ...(wiki && { mcp: { wiki: { url: wiki, tools: { edit: { approval: approvalRule(recipe, "manager") } } } } }),
  });
  return defineApp({
    agents: [desk, till, books, ...(payout && recipe.payoutListed ? [payout] : [])],
    features: [witnessFeature],
    ...(recipe.policy && { policy: policyOf(recipe) }),
    ...(recipe.credentials && {
      credentials: { erp: { of: "caller", issue: ({ caller }) => TOKEN_PREFIX + caller.sub } },
    }),
  });
}

function payoutWorkflow(recipe: Recipe, clerk) {
  const common = { input: writtenSchema(recipe), roles: rolesWith("start"), events: factsFrom(["shop"]) };
  const passOn = ({ input: { ref, order, amount, due } }) => ({ ref, order, amount, dueIsDate: due instanceof Date });
  // A step's input is written anew, so it goes back to euros.
  const writeAgain = ({ input }) => ({
    ...input,
    amount: recipe.schema === "parsed" ? input.amount / 100 : input.amount,
  });
  const isSigned = recipe.payout === "signed";
  const pay = payTool(recipe, passedOnSchema, isSigned ? undefined : approvalRule(recipe));
  const paying = (flow) =>
    (isSigned
      ? flow.approval("sign", { show: passOn, ...approvalRule({ ...recipe, escalates: false }, "manager") })
      : flow
    ).tool("pay", pay, {
      input: passOn,
      retry: { attempts: 2 },
    });
  const result = ({ input }) => `Done with ${input.ref}`;
  if (recipe.payout === "with a second try") {
    const book = tool({
      description: "Book.",
      input: z.object({}),
      run: () => Promise.reject(new ToolError("The books are closed.")),
    });
    const both = (body) => body.parallel("both", [paying, (path) => path.wait("later", "10m").tool("book", book)]);
    const steps = (flow) => flow.attempt("first", both, (recover) => recover.tool("payAgain", pay, { input: passOn }));
    return defineWorkflow({ name: "payout", ...common, steps, result });
  }
  if (!String(recipe.payout).startsWith("retried"))
    return defineWorkflow({ name: "payout", ...common, steps: paying, result });
  const child =
    recipe.payout === "retried through the clerk"
      ? clerk
      : defineWorkflow({ name: "transfer", ...common, steps: paying });
  const steps = (flow) => flow.agent("settle", child, { input: writeAgain, timeout: "10m", retry: { attempts: 2 } });
  return defineWorkflow({ name: "payout", ...common, steps, result });
}

function triggersOf(recipe: Recipe) {
  const inbound = () =>
    webhook({
      secret: WEBHOOK_SECRET,
      instruction: "Handle this.",
      ...(recipe.webhook === "as a customer" && { runAs: WEBHOOK_CUSTOMER }),
      ...(recipe.webhook !== "a session each" && { map: ({ session, text }) => ({ session, data: text }) }),
    });
  const nightly = () =>
    schedule({
      every: "1d",
      runAs: SCHEDULE_MANAGER,
      instruction: `Handle ${SCHEDULED_REF}.`,
      ...(recipe.schedule === "one session" && { session: "bobs" }),
    });
  return { ...(recipe.webhook && { inbound: inbound() }), ...(recipe.schedule && { nightly: nightly() }) };
}

const approval = { from: ["user"] };
const harmless = { description: "Pay.", input: z.object({}), run() {} };
const minimal = { name: "desk", model: storyModel("desk"), instructions: "Help." };

/** Each would let a payment through that its author meant to hold back. */
const SLIPS = {
  "tool option": () => defineAgent({ ...minimal, tools: { pay: tool({ ...harmless, aproval: approval }) } }),
  "approval option": () =>
    defineAgent({ ...minimal, tools: { pay: tool({ ...harmless, approval: { ...approval, quorom: 2 } }) } }),
  "agent option": () => defineAgent({ ...minimal, polcy: () => "deny" }),
  "delegate option": () =>
    defineAgent({ ...minimal, subagents: [{ agent: defineAgent({ ...minimal, name: "clerk" }), aproval: approval }] }),
  "async branch": () =>
    defineWorkflow({
      name: "claim",
      steps: (flow) =>
        flow.branch(
          "due",
          async () => false,
          (yes) => yes.tool("pay", tool(harmless)),
        ),
    }),
};

export function isRefused(slip: keyof typeof SLIPS): boolean {
  try {
    defineApp({ agents: [SLIPS[slip]()] });
    return false;
  } catch (error) {
    if (error instanceof DefinitionError) return true;
    throw error;
  }
}
