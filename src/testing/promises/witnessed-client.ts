import type { Address, Caller, EventInput, ListEntry, Runtime, SessionView } from "../../agent/engine.ts";
import { Problem } from "../../agent/engine.ts";
import type { Witness } from "./witness.ts";

/** Takes a request through to its answer, with the idempotency key to use. */
export type Call = <T>(request: (runtime: Runtime, key: string) => Promise<T>) => Promise<T>;

const DECISIONS = ["approve", "reject", "edit"];

/** One person's requests to a runtime. With a witness, it records what they sent and what they were shown. */
export class WitnessedClient {
  readonly caller: Caller;
  readonly #call: Call;
  readonly #witness: Witness | undefined;

  constructor(caller: Caller, call: Call, witness: Witness | undefined) {
    this.caller = caller;
    this.#call = call;
    this.#witness = witness;
  }

  async start(address: Address, input?: unknown): Promise<void> {
    await this.request(address, { type: "start", data: input }, (runtime) =>
      runtime.start(this.caller, address, input),
    );
  }

  async send(address: Address, event: EventInput): Promise<void> {
    // People decide on what is in front of them, so the witness needs the view that this one has just now.
    const looks = this.#witness && DECISIONS.includes(event.type);
    const view = looks ? await this.view(address).catch(unlessRefused) : undefined;
    await this.request(address, event, (runtime, key) => runtime.send(this.caller, address, event, { key }), view);
  }

  async publish(topic: string, event: EventInput): Promise<void> {
    await this.request({ topic }, event, (runtime, key) => runtime.publish(this.caller, topic, event, { key }));
  }

  view(address: Address): Promise<SessionView> {
    return this.read(address, (runtime) => runtime.view(this.caller, address));
  }

  async list(name: string): Promise<ListEntry[]> {
    const since = this.#witness?.now() ?? 0;
    const { entries } = await this.#call((runtime) => runtime.list(this.caller, name, { limit: 200 }));
    for (const { agent, session, summary } of entries)
      this.#witness?.shown(this.caller, { tenant: this.caller.tenant, agent, session }, summary, since);
    return entries;
  }

  /** Any other way to read a session. */
  read<T>(address: Address, read: (runtime: Runtime) => Promise<T>): Promise<T> {
    return this.#call(async (runtime) => {
      const since = this.#witness?.now() ?? 0;
      const content = await read(runtime);
      this.#witness?.shown(this.caller, address, content, since);
      return content;
    });
  }

  /** Any other way to send, such as a webhook's delivery. It is recorded as `event`. */
  request<T>(
    to: Address | { readonly topic: string },
    event: EventInput,
    send: (runtime: Runtime, key: string) => Promise<T>,
    view?: SessionView,
  ): Promise<T> {
    const witness = this.#witness;
    if (!witness) return this.#call(send);
    return this.#call((runtime, key) =>
      witness.request({ by: this.caller, to, event, view }, () => send(runtime, key)),
    );
  }
}

/** For `catch`: a refusal by the runtime becomes undefined, and any other error is thrown on. */
export function unlessRefused(error: unknown): undefined {
  if (error instanceof Problem && error.status < 500) return undefined;
  throw error;
}
