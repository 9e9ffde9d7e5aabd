import type { PostgresLink, Statement } from "../store/postgres/connection.ts";
import { indexable } from "../store/postgres/parameters.ts";
import { PERMIT_HOLD_MS, PERMIT_TURN_MS, type PermitCounter } from "./permit-counter.ts";

const TAKE: Statement = {
  name: "take permits",
  text: `select take_permits($1, $2, $3, $4, $5, $6, $7, ${PERMIT_HOLD_MS}, ${PERMIT_TURN_MS})`,
};

export function postgresPermitCounter(link: PostgresLink, node: string): PermitCounter {
  return {
    async take({ name, held, wanted, concurrency, rate }) {
      const values = [indexable(name), node, held, wanted, concurrency, rate?.starts, rate?.windowMs];
      const [granted] = await link.queryRow<[number]>(TAKE, values);
      return granted;
    },
  };
}
