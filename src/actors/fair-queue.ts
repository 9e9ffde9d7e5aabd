/**
 * A queue that tenants share. It goes in rounds, and in each round every tenant that is waiting gets one turn. A tenant
 * that arrives during a round joins that round, so it never waits behind a second entry of any other tenant.
 */
export class FairQueue<Key, Value> {
  readonly #waiting = new Map<string, Map<Key, Value>>();
  /** The waiting tenants that have not had their turn in this round, and the tenants that have had it. */
  readonly #due = new Set<string>();
  readonly #served = new Set<string>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** A key that is already waiting keeps its place. */
  add(tenant: string, key: Key, value: Value): void {
    let entries = this.#waiting.get(tenant);
    if (!entries) {
      entries = new Map();
      this.#waiting.set(tenant, entries);
      if (!this.#served.has(tenant)) this.#due.add(tenant);
    }
    if (!entries.has(key)) this.#size++;
    entries.set(key, value);
  }

  delete(tenant: string, key: Key): void {
    const entries = this.#waiting.get(tenant);
    if (!entries?.delete(key)) return;
    this.#size--;
    if (entries.size > 0) return;
    this.#waiting.delete(tenant);
    this.#due.delete(tenant);
  }

  /** Removes and returns the oldest entry of the tenant whose turn it is. */
  shift(): Value | undefined {
    if (this.#due.size === 0) {
      this.#served.clear();
      for (const tenant of this.#waiting.keys()) this.#due.add(tenant);
    }
    const [tenant] = this.#due;
    if (tenant === undefined) return undefined;
    const [first] = this.#waiting.get(tenant) ?? [];
    this.#due.delete(tenant);
    this.#served.add(tenant);
    if (first) this.delete(tenant, first[0]);
    return first?.[1];
  }
}
