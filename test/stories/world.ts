/** The outside world of one story: its people, what they asked for, and what the app's tools did about it. */
import type { Caller } from "../../src/index.ts";

const person = (sub: string, role: string): Caller => ({ sub, roles: [role], tenant: "default" });

export const PEOPLE = {
  ann: person("ann", "customer"),
  bob: person("bob", "customer"),
  /** The customer whom a webhook may act for. */
  wendy: person("wendy", "customer"),
  mia: person("mia", "manager"),
  max: person("max", "manager"),
  meg: person("meg", "manager"),
  fay: person("fay", "finance"),
  fred: person("fred", "finance"),
  /** They take part only at the end, so there are always two of each role whom no rule has barred. */
  moe: person("moe", "manager"),
  mona: person("mona", "manager"),
  finn: person("finn", "finance"),
  flo: person("flo", "finance"),
  shop: person("shop", "shop"),
  olga: person("olga", "operator"),
};

export type Name = keyof typeof PEOPLE;

/** What a request asks for, and how the model and the bank will treat it. */
export interface Wish {
  readonly tool: "pay" | "credit" | "ledger" | "clerk" | "payout" | "wiki__edit";
  readonly order: "1" | "2";
  readonly amount: number;
  readonly model?: (typeof MODEL_QUIRKS)[number];
  readonly bank?: (typeof BANK_QUIRKS)[number];
}

export const MODEL_QUIRKS = [
  "tries again",
  "follows up with credit",
  "calls twice",
  "adds broken calls",
  "also declines",
  "is rejected once",
  "is down once",
  "remembers",
  "snoops",
  "asks first",
] as const;

export const BANK_QUIRKS = [
  "hangs up after paying",
  "hangs up before paying",
  "hangs up and then refuses",
  "refuses",
  "returns a BigInt",
] as const;

export interface Ticket extends Wish {
  /** It is in the request's text, and the model passes it to every tool. */
  readonly ref: string;
  readonly by: string;
}

export class World {
  readonly tickets = new Map<string, Ticket>();
  /** The idempotency keys of the payments that were really made. */
  readonly payments = new Set<string>();
  readonly credentialUses: { readonly caller: string; readonly token: string }[] = [];
  /** The sales that the till charged, and those that reached its books. */
  readonly charges: string[] = [];
  readonly bookings: string[] = [];
  /** Why a strict provider would have refused a request. */
  readonly badRequests: string[] = [];
  callCount = 0;
  readonly #times = new Map<string, number>();

  /** A computed default. It follows the story alone, since defining a tool also asks for it. */
  nextBatch(): number {
    return current.isDefining ? 0 : ++this.callCount;
  }

  /** True the first `limit` times that it is asked about something. */
  atMost(limit: number, what: string): boolean {
    const times = (this.#times.get(what) ?? 0) + 1;
    this.#times.set(what, times);
    return times <= limit;
  }
}

/** Apps are costly to define and so outlive their stories. Their tools find the world of the current story here. */
export const current = { world: new World(), isDefining: false };

/** Text that only some roles may read. The model never repeats it. */
export const LEDGER_SECRET = "the-ledger-says-481516";
export const TOKEN_PREFIX = "erp-token-of-";
