/**
 * A story as data, made from a seed. A step names its target by a number, as in "the third entry of the inboxes", so
 * that any part of a plot is still a plot and shrinking can leave steps out.
 */
import { Random } from "../simulation/random.ts";
import { type Recipe, randomChange, randomRecipe } from "./recipe.ts";
import { SALE_NOTES } from "./till.ts";
import { WAYS, type Way } from "./ways-in.ts";
import { BANK_QUIRKS, MODEL_QUIRKS, type Name, type Wish } from "./world.ts";

/** Defining an app takes longer than playing a story, so this many seeds in a row share one. */
const SEEDS_PER_APP = 10;

export type Home = "anns" | "bobs";

export type Move =
  | {
      readonly is: "ask";
      readonly who: Name;
      readonly home: Home;
      readonly wish: Wish;
      readonly by?: "form" | "long message";
    }
  | {
      readonly is: "askAgain" | "writeToChild" | "startChild";
      readonly who: Name;
      readonly pick: number;
      readonly wish: Wish;
    }
  | { readonly is: "webhook"; readonly home: Home; readonly wish: Wish }
  | {
      readonly is: "decide";
      readonly type: "approve" | "reject" | "edit";
      readonly pick: number;
      readonly amount: number;
    }
  | { readonly is: "gatecrash" | "look" | "watch"; readonly who: Name; readonly pick: number }
  | { readonly is: "fact"; readonly type: string; readonly order: string; readonly home?: Home }
  | { readonly is: "control"; readonly type: "pause" | "resume" | "cancel"; readonly who: Name; readonly pick: number }
  | {
      readonly is: "member";
      readonly type: "addMember" | "removeMember";
      readonly who: Name;
      readonly sub: Name;
      readonly home: Home;
    }
  | { readonly is: "fork" | "erase" | "remedy"; readonly pick: number }
  | { readonly is: "switch"; readonly agent: string; readonly on: boolean }
  | { readonly is: "capability"; readonly name: string; readonly on: boolean }
  | { readonly is: "sale"; readonly note: string }
  | { readonly is: "wait"; readonly minutes: number }
  | { readonly is: "crash"; readonly fate: "crash before" | "crash after"; readonly commits: number }
  | { readonly is: "deploy"; readonly change: Partial<Recipe> }
  | { readonly is: "restart" };

export type Step = Move & {
  /** After the move, only so many stages of effects go on, chosen by `shuffle`. Without it, all do. */
  readonly stages?: number;
  readonly shuffle?: number;
  /** The children's sessions cannot be written during the move, so that word of it reaches them late. */
  readonly childrenLag?: boolean;
  /** The protocol that carries a message, a vote or an answer. Without it, the runtime is called directly. */
  readonly via?: Way;
};

export interface Plot {
  readonly recipe: Recipe;
  readonly steps: readonly Step[];
}

export function plotOf(seed: number): Plot {
  const ofApp = new Random(-1 - Math.floor(seed / SEEDS_PER_APP));
  const recipe = randomRecipe(ofApp);
  const change = randomChange(ofApp, recipe);
  const random = new Random(seed);
  const moves = movesOf(random, recipe, change);
  // Each story leaves out some kinds of move, so that the others meet more often than an even mix would let them.
  const kinds = Object.values(moves).filter(([weight]) => weight >= 8 || random.chance(0.5));
  const urn = kinds.flatMap(([weight, make]) => Array.from({ length: weight }, () => make));
  const haste = random.pick([0.1, 0.4, 0.8]);
  const steps = Array.from({ length: random.between(5, 16) }, (_, index): Step => {
    const made = index === 0 && random.chance(0.8) ? moves.ask[1]() : random.pick(urn)();
    const move =
      ["fact", "control", "member"].includes(made.is) && random.chance(0.25) ? { ...made, childrenLag: true } : made;
    return random.chance(haste)
      ? { ...move, stages: random.pick([0, 0, 1, 1, 2, 3, 4, 6]), shuffle: random.between(0, 99) }
      : move;
  });
  // A handler adds half to the cost of a story, so few stories have one.
  if (!random.chance(0.1)) return { recipe, steps };
  return { recipe, steps: steps.map((step) => ({ ...step, via: random.pick(WAYS) })) };
}

/** Each kind of move, with its weight. */
function movesOf(random: Random, recipe: Recipe, change: Partial<Recipe>): Record<string, [number, () => Move]> {
  const pick = (): number => random.between(0, 59);
  const home = (): Home => (random.chance(0.85) ? "anns" : "bobs");
  const speaker = (): Name => random.pick(["ann", "ann", "ann", "bob", "bob", "mia", "mia", "max"]);
  const anyone = (): Name => random.pick(["ann", "bob", "bob", "mia", "fay", "shop", "olga"]);
  const tools = ["credit", "ledger"].concat(
    ...[
      [recipe.deskPays, "pay"],
      [recipe.clerk, "clerk"],
      [recipe.payout, "payout"],
      [recipe.mcp, "wiki__edit"],
    ].map(([has, name]) => (has ? [name, name, name] : [])),
  );
  const wish = (): Wish => ({
    tool: random.pick(tools),
    order: random.pick(["1", "1", "2"]),
    amount: random.pick([5, 7, 70]),
    ...(random.chance(0.5) && {
      model: random.pick([...MODEL_QUIRKS, "tries again", "tries again", "follows up with credit"]),
    }),
    ...(random.chance(0.35) && { bank: random.pick([...BANK_QUIRKS, "hangs up after paying"]) }),
  });
  const ask = (): Move => {
    const who = speaker();
    const by =
      who === "mia" && random.chance(0.3)
        ? "form"
        : recipe.compaction && random.chance(0.6)
          ? "long message"
          : undefined;
    return {
      is: "ask",
      who,
      home: who === "bob" && random.chance(0.3) ? "bobs" : who === "ann" ? "anns" : home(),
      wish: wish(),
      ...(by && { by }),
    };
  };
  const hasChildren = recipe.clerk || recipe.payout;
  const control = (type) => (): Move => ({
    is: "control",
    type,
    who: random.pick(["ann", "mia", "olga", "olga"]),
    pick: random.chance(0.7) ? 0 : pick(),
  });
  const decide = (type) => (): Move => ({ is: "decide", type, pick: pick(), amount: random.pick([6, 60]) });
  const member = (type, who, sub) => (): Move => ({
    is: "member",
    type,
    who: random.pick(who),
    sub: random.pick(sub),
    home: "anns",
  });
  return {
    ask: [14, ask],
    approve: [16, decide("approve")],
    fact: [
      8,
      () => ({
        is: "fact",
        type: random.pick(["orderChanged", "orderChanged", "chargedBack"]),
        order: random.pick(["1", "1", "2"]),
        ...(!(recipe.topics && random.chance(0.6)) && { home: home() }),
      }),
    ],
    askAgain: [5, () => ({ is: "askAgain", who: speaker(), pick: pick(), wish: wish() })],
    writeToChild: [hasChildren ? 2 : 0, () => ({ is: "writeToChild", who: speaker(), pick: pick(), wish: wish() })],
    startChild: [hasChildren ? 2 : 0, () => ({ is: "startChild", who: speaker(), pick: pick(), wish: wish() })],
    webhook: [recipe.webhook ? 8 : 0, () => ({ is: "webhook", home: home(), wish: wish() })],
    reject: [2, decide("reject")],
    edit: [4, decide("edit")],
    gatecrash: [3, () => ({ is: "gatecrash", who: anyone(), pick: pick() })],
    look: [2, () => ({ is: "look", who: anyone(), pick: pick() })],
    watch: [2, () => ({ is: "watch", who: anyone(), pick: pick() })],
    pause: [5, control("pause")],
    resume: [4, control("resume")],
    cancel: [3, control("cancel")],
    addMember: [6, member("addMember", ["ann", "mia"], ["bob"])],
    removeMember: [4, member("removeMember", ["ann", "bob", "mia"], ["bob", "bob", "ann"])],
    fork: [2, () => ({ is: "fork", pick: pick() })],
    erase: [2, () => ({ is: "erase", pick: pick() })],
    remedy: [3, () => ({ is: "remedy", pick: pick() })],
    switch: [
      2,
      () => ({
        is: "switch",
        agent: random.pick(["desk", ...(recipe.clerk ? ["clerk"] : []), ...(recipe.payout ? ["payout"] : [])]),
        on: random.chance(0.3),
      }),
    ],
    capability: [1, () => ({ is: "capability", name: random.pick(tools), on: random.chance(0.3) })],
    sale: [1, () => ({ is: "sale", note: random.pick(Object.keys(SALE_NOTES)) })],
    wait: [6, () => ({ is: "wait", minutes: random.pick([1, 11, 11, 14 * 60, 23 * 60, 23 * 60, 50 * 60, 200 * 60]) })],
    crash: [
      4,
      () => ({ is: "crash", fate: random.pick(["crash before", "crash after"]), commits: random.between(0, 6) }),
    ],
    deploy: [8, () => ({ is: "deploy", change })],
    restart: [2, () => ({ is: "restart" })],
  };
}
