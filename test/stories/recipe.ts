/** The choices that make one generated app. In each list the first is the plainest, which shrinking aims for. */
import type { Random } from "../simulation/random.ts";

export const CHOICES = {
  /** The approval of the tool `pay`. */
  approvers: [false, "manager", "manager", "manager", "finance", "customer"],
  quorum: [1, 1, 1, 2],
  notRequester: [false, true],
  expiresAfter: [false, false, "3d"],
  invalidatedBy: [false, "any order", "its order", "its order"],
  /** Whether a handler takes `orderChanged`, which hides it from a model that has no reason to see it. */
  factHandler: [false, false, true, true, "throws"],
  topics: [false, true, true],
  effect: ["once", "once", "once", "idempotent"],
  reconcile: [false, false, true],
  /** `parsed` has a transform, a computed default and a date. `currency` has a plain default. */
  schema: ["plain", "parsed", "parsed", "currency"],
  policy: [false, "managers give credit", "managers give credit", "finance approves over 50"],
  credentials: [false, true],
  /** Without `pay` of its own, the desk hears of its children's invalidators only through them. */
  deskPays: [true, true, true, false],
  clerk: [false, "waited for", "waited for", "approved", "in the background"],
  payout: [
    false,
    "plain",
    "approved",
    "signed",
    "with a second try",
    "retried through the clerk",
    "retried through a workflow",
  ],
  payoutListed: [false, false, true],
  webhook: [false, false, "a session each", "in the customer's session", "as a customer"],
  schedule: [false, false, false, "a session each", "one session"],
  questions: [false, false, true],
  lessons: [false, false, true],
  budget: [false, false, false, "per run", "per day"],
  compaction: [false, false, false, true],
  whileBusy: ["fold", "fold", "fold", "queue", "interrupt"],
  mcp: [false, false, false, false, false, false, false, false, false, true],
  /** A slip that the app's author makes at first. The definition must be refused, and the author then mends it. */
  slip: [
    false,
    false,
    false,
    false,
    "tool option",
    "approval option",
    "agent option",
    "delegate option",
    "async branch",
  ],
  /** After a day, another role may decide too. */
  escalates: [false, false, false, true],
} as const;

export type Recipe = { readonly [Name in keyof typeof CHOICES]: (typeof CHOICES)[Name][number] };

/** What a deploy may change while sessions wait. */
const DEPLOYABLE = [
  "approvers",
  "quorum",
  "notRequester",
  "invalidatedBy",
  "invalidatedBy",
  "topics",
  "policy",
  "schema",
] as const;

export function randomRecipe(random: Random): Recipe {
  return Object.fromEntries(
    Object.entries(CHOICES).map(([name, choices]) => [name, random.pick<unknown>(choices)]),
  ) as Recipe;
}

export function randomChange(random: Random, recipe: Recipe): Partial<Recipe> {
  const name = random.pick(DEPLOYABLE);
  // The amount keeps its unit, so that each payment can be compared with what was asked for.
  if (name === "schema" && recipe.schema === "parsed") return { quorum: 2 };
  if (name === "topics") return { topics: true, invalidatedBy: "its order" };
  const others = CHOICES[name].filter((choice) => choice !== recipe[name] && choice !== "parsed");
  return { [name]: random.pick<unknown>(others) };
}

/** The choices that are not the plainest. */
export function describeRecipe(recipe: Partial<Recipe>, all = false): string {
  const chosen = Object.entries(recipe).filter(([name, choice]) => all || choice !== CHOICES[name][0]);
  return chosen.map(([name, choice]) => `${name}: ${choice}`).join("; ") || "nothing but a tool that pays";
}
