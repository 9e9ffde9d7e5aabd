/** Stands for the company's accounting system. */
import { ToolError } from "troupe-runtime";

export interface Payment {
  readonly department: string;
  readonly supplier: string;
  readonly cents: number;
}

export class Ledger {
  readonly payments = new Map<string, Payment>();
  readonly #budgets = new Map([["research", 500_000]]);

  leftCents(department: string): number {
    const own = [...this.payments.values()].filter((payment) => payment.department === department);
    return own.reduce((left, { cents }) => left - cents, this.#budgets.get(department) ?? 0);
  }

  /** Pays once per key, and returns the payment's number. */
  pay(key: string, payment: Payment): string {
    if (!this.payments.has(key) && payment.cents > this.leftCents(payment.department))
      throw new ToolError("The budget has been spent in the meantime.");
    this.payments.set(key, payment);
    return `P-${[...this.payments.keys()].indexOf(key) + 1}`;
  }
}
