/** Callers and an integration pay into accounts. Each payment is passed on to a bank, and each account has a timer. */
import assert from "node:assert/strict";
import { z } from "zod";
import { defineApp, defineItem, defineSession, Problem } from "../../../src/index.ts";
import type { Scenario } from "../world.ts";

const payment = z.object({ payer: z.string(), number: z.number() });
const roles = { payer: { sessions: "all", start: true } } as const;
const PAYMENTS = 10;

const hold = defineItem({
  kind: "hold",
  data: z.object({}),
  machine: (chart) =>
    chart({ initial: "held", states: { held: { after: { 1500: "free" } }, free: { type: "final" } } }),
});

const account = defineSession({
  name: "account",
  roles,
  items: [hold],
  events: { pay: { from: ["payer"], data: payment } },
  on: {
    pay(step, { data }) {
      step.add(hold.create({}));
      step.send({ agent: "bank", session: "bank" }, { type: "book", data: { ...data, account: step.address.session } });
    },
  },
});

const bank = defineSession({
  name: "bank",
  roles,
  events: { book: { from: ["payer"], data: payment.extend({ account: z.string() }) } },
});

const accounts: Scenario = (world) => {
  const tenant = "default";
  const sessions = ["a", "b", "c"];
  const acknowledged: string[] = [];
  const label = ({ payer, number }: z.output<typeof payment>): string => `${payer} ${number}`;

  /** `deliver` resolves with whether the payment was acknowledged. */
  const payer = (sub: string, deliver) => async () => {
    for (let number = 1; number <= PAYMENTS; number++) {
      const to = { agent: "account", session: world.random.pick(sessions) };
      const event = { type: "pay", data: { payer: sub, number } };
      const result = await deliver({ sub, tenant, roles: ["payer"] }, to, event);
      assert.ok(!(result instanceof Problem), `A payment was refused: ${result}`);
      if (result) acknowledged.push(label(event.data));
      await world.idle(1_500);
    }
  };
  const keyed = (...request) => world.send(...request);
  const keyless = (...request) => world.attempt((runtime) => runtime.send(...request));
  const queued = async (caller, to, event) =>
    (await world.call((runtime) => runtime.enqueue(caller, to, event, { key: label(event.data) }))) ?? true;

  return {
    app: defineApp({ agents: [account, bank] }),
    callers: [
      payer("ann", keyed),
      payer("bob", keyed),
      payer("keyless", keyless),
      payer("integration", queued),
      async () => {
        for (const session of [...sessions, ...sessions])
          await world.watch({ sub: "eve", tenant, roles: ["operator"] }, { agent: "account", session }, 3_000);
      },
    ],
    async check() {
      const booked = (await world.journal({ tenant, agent: "bank", session: "bank" })).map(({ event }) => event.data);
      const stored: string[] = [];
      for (const address of world.addresses("account")) {
        const journal = await world.journal(address);
        const paid = journal.filter(({ event }) => event.type === "pay").map(({ event }) => event.data);
        stored.push(...paid.map(label));
        for (const sub of ["ann", "bob", "integration"]) {
          const numbers = paid.filter(({ payer }) => payer === sub).map(({ number }) => number);
          assert.deepEqual(
            numbers,
            numbers.toSorted((a, b) => a - b),
            `Promise 2: ${sub}'s payments changed their order.`,
          );
        }
        const passedOn = booked.filter(({ account }) => account === address.session);
        assert.deepEqual(
          passedOn.map(label),
          paid.map(label),
          "Promise 2: the bank did not get each payment once, in order.",
        );
        const fired = journal.filter(({ event }) => event.type === "timer.fired").map(({ event }) => event.item);
        assert.equal(new Set(fired).size, fired.length, "A timer fired twice.");
      }
      assert.equal(new Set(stored).size, stored.length, "Promise 2: a payment was applied twice.");
      assert.deepEqual(
        acknowledged.filter((paid) => !stored.includes(paid)),
        [],
        "Promise 1: acknowledged payments are lost.",
      );
    },
  };
};

export default accounts;
