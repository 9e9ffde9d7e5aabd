import type { PostgresLink, Statement } from "../../store/postgres/connection.ts";
import type { PostgresStore } from "../../store/postgres/store.ts";
import type { Leases } from "./leases.ts";

const EXCHANGE: Statement = { name: "exchange leases", text: "select exchange_leases($1)" };

/** The table has a link of its own, so that a heartbeat never queues behind commits. Fences use the store's. */
export function postgresLeases(link: PostgresLink, store: PostgresStore): Leases {
  return {
    async exchange(changes) {
      const [table] = await link.queryRow<[Record<string, string>]>(EXCHANGE, [JSON.stringify(changes)]);
      return new Map(Object.entries(table));
    },
    fence: (shard) => store.raiseFence(shard),
    close: async () => link.close(),
  };
}
