import { FairQueue } from "../../actors/fair-queue.ts";

export interface Waiting {
  readonly tenant: string;
  readonly sub: string;
}

interface Tenant<Request> {
  /** The tenant's callers take turns too. */
  readonly callers: FairQueue<Request, Request>;
  readonly bySub: Map<string, Set<Request>>;
}

/** Requests that wait to be admitted. Tenants take turns, and within a tenant its callers do. */
export class WaitingRoom<Request extends Waiting> {
  /** Has one entry for each tenant that is waiting. */
  readonly #turns = new FairQueue<number, string>();
  readonly #tenants = new Map<string, Tenant<Request>>();
  /** In order of arrival. */
  readonly #all = new Set<Request>();

  get size(): number {
    return this.#all.size;
  }

  get oldest(): Request | undefined {
    return this.#all.values().next().value;
  }

  has(tenant: string): boolean {
    return this.#tenants.has(tenant);
  }

  add(request: Request): void {
    const tenant = this.#tenants.get(request.tenant) ?? { callers: new FairQueue(), bySub: new Map() };
    this.#tenants.set(request.tenant, tenant);
    tenant.callers.add(request.sub, request, request);
    tenant.bySub.set(request.sub, (tenant.bySub.get(request.sub) ?? new Set()).add(request));
    this.#all.add(request);
    this.#turns.add(request.tenant, 0, request.tenant);
  }

  delete(request: Request): boolean {
    const tenant = this.#tenants.get(request.tenant);
    if (!tenant || !this.#all.delete(request)) return false;
    tenant.callers.delete(request.sub, request);
    const own = tenant.bySub.get(request.sub);
    if (own?.delete(request) && own.size === 0) tenant.bySub.delete(request.sub);
    if (tenant.bySub.size > 0) return true;
    this.#tenants.delete(request.tenant);
    this.#turns.delete(request.tenant, 0);
    return true;
  }

  shift(): Request | undefined {
    const name = this.#turns.shift();
    const request = name === undefined ? undefined : this.#tenants.get(name)?.callers.shift();
    if (!request) return undefined;
    this.delete(request);
    if (this.#tenants.has(request.tenant)) this.#turns.add(request.tenant, 0, request.tenant);
    return request;
  }

  /** A request of someone who has more waiting than the newcomer would have. Undefined if the newcomer is among the heaviest. */
  heavierThan({ tenant: name, sub }: Waiting): Request | undefined {
    const own = this.#tenants.get(name);
    if ((own?.callers.size ?? 0) + 1 < this.size / this.#tenants.size)
      return ofHeaviestCaller(largest(this.#tenants.values(), ({ callers }) => callers.size));
    if (own && (own.bySub.get(sub)?.size ?? 0) + 1 < own.callers.size / own.bySub.size) return ofHeaviestCaller(own);
    return undefined;
  }
}

function ofHeaviestCaller<Request>(tenant: Tenant<Request> | undefined): Request | undefined {
  return largest(tenant?.bySub.values() ?? [], ({ size }) => size)
    ?.values()
    .next().value;
}

function largest<T>(candidates: Iterable<T>, sizeOf: (candidate: T) => number): T | undefined {
  let found: T | undefined;
  for (const candidate of candidates) if (found === undefined || sizeOf(candidate) > sizeOf(found)) found = candidate;
  return found;
}
