import { NEVER } from "./outbox.ts";
import type { Parts } from "./whole-session.ts";

const OFFER_AGAIN_MS = 600_000;

/** Offers an idle session to the archive. The wake-up that every session has anyway finds it, so nothing is scanned. */
export class Idleness {
  readonly #parts: Parts;
  readonly #returnedAt: number;
  #checkAt: number | undefined;

  /** `returnedAt` is when the session last came back from the archive. */
  constructor(parts: Parts, returnedAt: number) {
    this.#parts = parts;
    this.#returnedAt = returnedAt;
  }

  get wakeAt(): number {
    const { node } = this.#parts;
    const idle = node.archive()?.idle;
    if (idle) this.#checkAt ??= node.clock.now() + idle.afterMs;
    return this.#checkAt ?? NEVER;
  }

  async check(seq: number, hasEffects: boolean): Promise<void> {
    const { node, reader, address } = this.#parts;
    const idle = node.archive()?.idle;
    const now = node.clock.now();
    if (!idle || seq === 0 || (this.#checkAt ?? now) > now) return;
    const [last] = await reader.entries([seq], "at");
    this.#checkAt = Math.max(last?.at ?? now, this.#returnedAt) + idle.afterMs;
    if (this.#checkAt > now) return;
    this.#checkAt = now + (hasEffects ? idle.afterMs : Math.min(idle.afterMs, OFFER_AGAIN_MS));
    idle.offer(address, seq);
  }

  /** The session has gone to the archive, or is never to go there. */
  end(): void {
    this.#checkAt = NEVER;
  }
}
