/** Holds a count to its limit across nodes. An index tells what exists, and one session orders what is being added. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { defineSession, type Gateway, systemCaller } from "../agent/engine.ts";

const QUOTA = "_quota";
/** A claim that is older lost its node. */
const CLAIM_MS = 60_000;
const MAX_CLAIMS = 256;

export const quotaSession = defineSession({
  name: QUOTA,
  description: "What is just being added to something of which there may be only so many.",
  roles: {},
  state: z.object({
    claims: z.array(z.object({ id: z.string(), name: z.string(), until: z.number() })).default([]),
  }),
  events: {
    claim: { from: [], data: z.object({ id: z.string(), name: z.string() }) },
    drop: { from: [], data: z.string() },
  },
  on: {
    claim(step, { data }) {
      const earlier = step.state.claims.filter(({ until }) => until > step.now);
      if (earlier.length >= MAX_CLAIMS) step.refuse("Too many such requests are under way.", "overloaded");
      step.setState({ claims: [...earlier, { ...data, until: step.now + CLAIM_MS }] });
      step.reply(earlier.map(({ name }) => name));
    },
    drop: (step, { data }) => step.setState({ claims: step.state.claims.filter(({ id }) => id !== data) }),
  },
});

export interface Quota {
  readonly tenant: string;
  /** Names what is counted. */
  readonly key: string;
  readonly limit: number;
  /** The names that are stored, or at least `limit` of them. */
  existing(): Promise<readonly string[]>;
}

/**
 * Calls `add` unless a new `name` would pass the limit, and returns whether it did. The stored names are read after the
 * claim, so each earlier addition is found among the one or the other.
 */
export async function addWithin(
  gateway: Gateway,
  { tenant, key, limit, existing }: Quota,
  name: string,
  add: () => Promise<unknown>,
): Promise<boolean> {
  const id = randomUUID();
  const send = (type: string, data: unknown): ReturnType<Gateway["send"]> =>
    gateway.send(systemCaller(tenant), { agent: QUOTA, session: key }, { type, data }, { key: `${type}.${id}` });
  const claimed = (await send("claim", { id, name })).reply as string[];
  try {
    const stored = await existing();
    const fits = stored.includes(name) || new Set([...stored, ...claimed, name]).size <= limit;
    if (fits) await add();
    return fits;
  } finally {
    // A claim that stays runs out by itself.
    await send("drop", id).catch(() => {});
  }
}
