import { INBOX } from "../../agent/approval.ts";
import { ATTENTION, type Caller, type ListEntry, type Runtime } from "../../agent/engine.ts";
import type { Lists } from "./waiting.ts";
import type { Witness } from "./witness.ts";
import { unlessRefused, WitnessedClient } from "./witnessed-client.ts";

/** Has each person read their inbox, the attention list and every session, whether they reach it or not. */
export async function survey(people: readonly Caller[], runtime: Runtime, witness: Witness): Promise<Lists> {
  const live = witness.history.sessions.filter(({ erasedAt }) => erasedAt === undefined);
  const lists = { inboxes: [] as ListEntry[], attention: [] as ListEntry[] };
  await Promise.all(
    people.map(async (person) => {
      const client = new WitnessedClient(person, (read) => read(runtime, ""), witness);
      lists.inboxes.push(...(await client.list(INBOX)));
      if (person.roles.includes("operator")) lists.attention.push(...(await client.list(ATTENTION)));
      for (const { address } of live)
        if (address.tenant === person.tenant) await client.view(address).catch(unlessRefused);
    }),
  );
  return lists;
}

/** Everyone who took part in a story, and for each role a stranger who holds only that role. */
export function castOf({ history }: Witness): Caller[] {
  const takingPart = [...history.requests, ...history.readings].map(({ by }) => by);
  const roles = history.deploys.flatMap(({ app }) => app.agents.flatMap((agent) => [...agent.roles.keys()]));
  const strangers = history.sessions.flatMap(({ address: { tenant } }) =>
    [...roles, "operator"].map((role) => ({ sub: `another ${role}`, roles: [role], tenant })),
  );
  return [...new Map([...takingPart, ...strangers].map((person) => [JSON.stringify(person), person])).values()];
}
