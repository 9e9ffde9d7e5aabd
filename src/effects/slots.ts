/** A tenant that holds less than this part of a worker's slots is a light user of it. */
const LIGHT_SHARE = 1 / 16;
/** How far light users may take a full worker past its capacity. */
const RESERVE = 1 / 4;

/** Counts a worker's slots by tenant. However many slots the others hold, a light user still finds one. */
export class Slots {
  readonly #capacity: number;
  readonly #byTenant = new Map<string, number>();
  #taken = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get taken(): number {
    return this.#taken;
  }

  get full(): boolean {
    return this.#taken >= this.#capacity;
  }

  hasReserveFor(tenant: string): boolean {
    const held = this.#byTenant.get(tenant) ?? 0;
    return held + 1 <= this.#capacity * LIGHT_SHARE && this.#taken < this.#capacity * (1 + RESERVE);
  }

  change(tenant: string, by: 1 | -1): void {
    const held = (this.#byTenant.get(tenant) ?? 0) + by;
    if (held === 0) this.#byTenant.delete(tenant);
    else this.#byTenant.set(tenant, held);
    this.#taken += by;
  }
}
