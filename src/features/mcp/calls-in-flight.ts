/**
 * A server of the previous revision asks for input with a request of its own, which does not name the call that it is
 * about. One connection serves many sessions, so a guess could put one person's question to another.
 */
import { setTimeout as delay } from "node:timers/promises";
import type { ElicitRequestFormParams, ElicitResult } from "@modelcontextprotocol/client";

export const IDEMPOTENCY_KEY = "troupe/idempotencyKey";
/** Over stdio, how long a question waits for the other calls to end, so that only one is left that it can be about. */
const MAX_DOUBT_MS = 10_000;

type Ask = (form: ElicitRequestFormParams) => Promise<ElicitResult>;

/** Over HTTP, a question arrives on the response to its call. This writes that call's key into it. */
export function tagWithCall(message: unknown, request: string | undefined): void {
  const { method, params } = (message ?? {}) as { method?: unknown; params?: { _meta?: object } };
  if (method !== "elicitation/create" || typeof params !== "object" || params === null) return;
  const key: unknown = request && JSON.parse(request).params?._meta?.[IDEMPOTENCY_KEY];
  params._meta = { ...params._meta, [IDEMPOTENCY_KEY]: key };
}

export class CallsInFlight {
  readonly #calls = new Map<string, { readonly ask: Ask; asking: boolean }>();

  /** Returns the function to call when the call has ended. */
  enter(key: string, ask: Ask): () => void {
    const call = { ask, asking: false };
    this.#calls.set(key, call);
    return () => this.#calls.get(key) === call && this.#calls.delete(key);
  }

  /** Puts the question to the call that it is about, and cancels it if that cannot be told. */
  async ask(form: ElicitRequestFormParams): Promise<ElicitResult> {
    const key = form._meta?.[IDEMPOTENCY_KEY];
    let candidates = [...this.#calls].filter(([own, { asking }]) => (key === undefined ? !asking : own === key));
    for (const until = performance.now() + MAX_DOUBT_MS; candidates.length > 1 && performance.now() < until; ) {
      await delay(50);
      candidates = candidates.filter(([own]) => this.#calls.has(own));
    }
    const call = candidates.length === 1 ? candidates[0]?.[1] : undefined;
    if (!call) return { action: "cancel" };
    call.asking = true;
    return call.ask(form).finally(() => {
      call.asking = false;
    });
  }
}
