import { EffectError, isNewItem, messageOf } from "../../agent/engine.ts";
import { MIN_SECRET_LENGTH, type Needles, needlesOf, spansIn } from "./search.ts";

export { MIN_SECRET_LENGTH };

export const REDACTED = "[redacted]";

const MAX_DEPTH = 64;

/** Removes secrets from whatever is about to be stored, logged or shown, in each form that echoes commonly take. */
export class Redactor {
  readonly #needles: Needles;

  constructor(secrets: readonly string[]) {
    this.#needles = needlesOf(secrets);
  }

  text(text: string): string {
    if (text.length < MIN_SECRET_LENGTH || this.#needles.exact.length === 0) return text;
    let clean = "";
    let done = 0;
    for (const [start, end] of spansIn(text, this.#needles).sort(([a], [b]) => a - b)) {
      if (start >= done) clean += text.slice(done, start) + REDACTED;
      done = Math.max(done, end);
    }
    return clean + text.slice(done);
  }

  /** Redacts text that comes in pieces. The end of a piece waits for the next if a secret could begin there. */
  stream(show: (text: string) => void): (piece: string) => void {
    const needles = [...this.#needles.exact, ...this.#needles.unspaced];
    let waiting = "";
    return (piece) => {
      const text = this.text(waiting + piece);
      const begins = (needle: string): number => {
        let at = Math.max(0, text.length - needle.length);
        while (at < text.length && !needle.startsWith(text.slice(at))) at++;
        return at;
      };
      const cut = Math.min(text.length, ...needles.map(begins));
      waiting = text.slice(cut);
      show(text.slice(0, cut));
    };
  }

  bytes(bytes: Uint8Array): Buffer {
    return Buffer.from(this.text(Buffer.from(bytes).toString("latin1")), "latin1");
  }

  /** A copy of a value as storage would keep it. */
  value<T>(value: T): T {
    // Only the object that `create` returned counts as an item, so it cannot be copied.
    if (isNewItem(value)) return Object.assign(value, { data: this.#walk(value.data, 0) });
    return this.#walk(value, 0) as T;
  }

  /** A new error of the same meaning. Its other fields are left behind: HTTP clients put whole requests in them. */
  error(error: unknown): Error {
    const message = this.text(messageOf(error));
    const clean =
      error instanceof EffectError
        ? new EffectError(message, { ...error, detail: this.value(error.detail) })
        : new Error(message);
    if (!(error instanceof Error)) return clean;
    const cause = error.cause === undefined ? undefined : this.text(messageOf(error.cause));
    return Object.assign(clean, { name: this.text(error.name), stack: this.text(error.stack ?? ""), cause });
  }

  #walk(value: unknown, depth: number): unknown {
    if (typeof value === "string") return this.text(value);
    if (typeof value === "number" || typeof value === "bigint")
      return this.text(String(value)) === String(value) ? value : REDACTED;
    if (typeof value !== "object" || value === null) return value;
    if (depth > MAX_DEPTH) throw new Error(`Data may be nested at most ${MAX_DEPTH} levels deep.`);
    if (value instanceof Uint8Array) return this.bytes(value);
    if (Array.isArray(value)) return value.map((entry) => this.#walk(entry, depth + 1));
    if (value instanceof Date) return value;
    if (value instanceof Map) return new Map(this.#walk([...value], depth) as [unknown, unknown][]);
    if (value instanceof Set) return new Set(this.#walk([...value], depth) as unknown[]);
    if ("toJSON" in value && typeof value.toJSON === "function") return this.#walk(value.toJSON(), depth + 1);
    // Any other iterable cannot be stored, and is left for the store's own refusal.
    if (Symbol.iterator in value) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, entry]) => [this.text(key), this.#walk(entry, depth + 1)]),
    );
  }
}
