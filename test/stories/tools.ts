/** The generated app's tools, and the rules that a recipe puts on them. */
import { z } from "zod";
import { type Policy, ToolError, tool } from "../../src/index.ts";
import type { Recipe } from "./recipe.ts";
import { current, LEDGER_SECRET } from "./world.ts";

const plain = z.object({ ref: z.string(), order: z.string(), amount: z.number() });

/** What a model or a person writes. Under `parsed`, euros become cents. */
export function writtenSchema({ schema }: Recipe) {
  if (schema === "currency") return plain.extend({ currency: z.string().default("EUR") });
  if (schema === "plain") return plain;
  return plain.extend({
    amount: z.number().transform((euros) => euros * 100),
    batch: z.number().default(() => current.world.nextBatch()),
    due: z.coerce.date(),
  });
}

/** What a workflow's step passes on, which is parsed already. */
export const passedOnSchema = plain.extend({ dueIsDate: z.boolean() });

export function approvalRule(
  { approvers, quorum, notRequester, expiresAfter, invalidatedBy, escalates }: Recipe,
  fallback?: string,
) {
  const from = approvers || fallback;
  if (!from) return undefined;
  const ofItsOrder = { event: "orderChanged", when: (fact, input) => fact.order === input.order };
  return {
    from: [from],
    quorum,
    notRequester,
    ...(escalates && { escalate: { after: "1d", to: [from === "finance" ? "manager" : "finance"] } }),
    ...(expiresAfter && { expiresAfter }),
    ...(invalidatedBy && { invalidatedBy: [invalidatedBy === "any order" ? "orderChanged" : ofItsOrder] }),
  };
}

export function policyOf({ policy, schema }: Recipe): Policy | undefined {
  if (!policy) return undefined;
  return ({ capability, caller, input }) => {
    if (capability === "credit" && !caller.roles.includes("manager")) return { deny: "Only managers give credit." };
    const isLarge = capability === "pay" && Number(input.amount) > (schema === "parsed" ? 5_000 : 50);
    if (policy === "managers give credit" || !isLarge) return "allow";
    return { approval: { from: ["finance"], expiresAfter: "1d", invalidatedBy: ["chargedBack"] } };
  };
}

export function payTool(recipe: Recipe, input: z.ZodObject, approval: object | undefined) {
  return tool({
    description: "Pay.",
    input,
    effect: recipe.effect,
    ...(approval && { approval }),
    ...(recipe.topics && { topics: ({ order }) => [`order:${order}`] }),
    ...(recipe.reconcile && {
      reconcile: (_, { idempotencyKey }) =>
        current.world.payments.has(idempotencyKey) ? { outcome: "succeeded", output: "Paid." } : { outcome: "absent" },
    }),
    run({ ref }, { idempotencyKey }) {
      const { world } = current;
      const quirk = world.tickets.get(ref)?.bank;
      if (quirk === "refuses" && world.atMost(1, `bank ${ref}`)) throw new ToolError("The bank refused.");
      if (quirk === "hangs up and then refuses" && world.payments.has(idempotencyKey))
        throw new ToolError("The bank is down.");
      if (quirk !== "hangs up before paying") world.payments.add(idempotencyKey);
      if (quirk?.startsWith("hangs up")) throw new Error("socket hang up");
      return { text: `Done with ${ref}`, id: quirk === "returns a BigInt" ? 2n ** 60n : 1 };
    },
  });
}

export function deskTools({ credentials }: Recipe) {
  const needs = credentials && { credentials: { erp: "all" } };
  /** It echoes the token, as a careless API does. */
  function echoToken({ caller, credentials: issued }): string {
    if (!credentials) return "";
    current.world.credentialUses.push({ caller: caller.sub, token: issued.get("erp") });
    return issued.get("erp");
  }
  const input = plain.extend({ followsUp: z.boolean().optional() });
  return {
    credit: tool({
      description: "Give credit.",
      input,
      ...needs,
      run: (_, context) => `Credited. ${echoToken(context)}`,
    }),
    ledger: tool({
      description: "Read the ledger.",
      input,
      effect: "read",
      visibleTo: ["manager"],
      ...needs,
      run: ({ ref }, context) => `Done with ${ref}: ${LEDGER_SECRET} ${echoToken(context)}`,
    }),
  };
}
