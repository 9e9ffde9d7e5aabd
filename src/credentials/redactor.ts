import { EffectError, isNewItem, messageOf } from "../engine.ts";

export const REDACTED = "[redacted]";
/** A shorter secret, or its encoded form, would turn up in ordinary text by chance. */
export const MIN_SECRET_LENGTH = 8;

const MAX_DEPTH = 64;
const HTML_ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&apos;",
};

/** Removes secrets from whatever is about to be stored, logged or shown, in each form that echoes commonly take. */
export class Redactor {
  readonly #patterns: readonly RegExp[];

  constructor(secrets: Iterable<string>) {
    // The longest goes first, so that a secret which holds another is removed whole.
    this.#patterns = [...new Set(secrets)].sort((a, b) => b.length - a.length).map(patternOf);
  }

  text(text: string): string {
    return this.#patterns.reduce((rest, pattern) => rest.replace(pattern, REDACTED), text);
  }

  bytes(bytes: Uint8Array): Buffer {
    return Buffer.from(this.text(Buffer.from(bytes).toString("latin1")), "latin1");
  }

  /** A copy of a value as JSON would carry it. */
  value<T>(value: T): T {
    // Only the object that `create` returned counts as an item, so it cannot be copied.
    if (isNewItem(value)) return Object.assign(value, { data: this.#walk(value.data, 0) });
    return this.#walk(value, 0) as T;
  }

  /** A new error of the same meaning. Its other fields are left behind: HTTP clients put whole requests in them. */
  error(error: unknown): Error {
    const message = this.text(messageOf(error));
    const clean = error instanceof EffectError ? new EffectError(message, error) : new Error(message);
    if (!(error instanceof Error)) return clean;
    const cause = error.cause === undefined ? undefined : this.text(messageOf(error.cause));
    return Object.assign(clean, { name: this.text(error.name), stack: this.text(error.stack ?? ""), cause });
  }

  #walk(value: unknown, depth: number): unknown {
    if (typeof value === "string") return this.text(value);
    if (typeof value === "number") return this.text(String(value)) === String(value) ? value : REDACTED;
    if (typeof value !== "object" || value === null) return value;
    if (depth > MAX_DEPTH) throw new Error(`Data may be nested at most ${MAX_DEPTH} levels deep.`);
    if (value instanceof Uint8Array) return this.bytes(value);
    if (Array.isArray(value)) return value.map((entry) => this.#walk(entry, depth + 1));
    if ("toJSON" in value && typeof value.toJSON === "function") return this.#walk(value.toJSON(), depth + 1);
    // A map or a set cannot be stored, and is left for the store's own refusal.
    if (Symbol.iterator in value) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, entry]) => [this.text(key), this.#walk(entry, depth + 1)]),
    );
  }
}

function patternOf(secret: string): RegExp {
  const bytes = Buffer.from(secret);
  const forms = [[...secret].map(spellingsOf).join(""), hexOf(bytes), ...[0, 1, 2].map((at) => base64Of(bytes, at))];
  return new RegExp(forms.join("|"), "gi");
}

/** Encoders differ in which characters they escape, so each character may be written either way. */
function spellingsOf(character: string): string {
  const bytes = Buffer.from(character);
  const code = character.codePointAt(0) as number;
  if (/[a-z0-9]/i.test(character)) return character;
  const spellings = [
    bytes.toString("hex").replace(/../g, "%$&"),
    bytes.toString("hex").replace(/../g, "%25$&"),
    character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
    JSON.stringify(character).slice(1, -1),
    `\\${character}`,
    `&#${code};`,
    `&#x${code.toString(16)};`,
    HTML_ENTITIES[character] ?? character,
    character === " " ? "+" : character,
    bytes.toString("latin1"),
    character,
  ];
  const literals = [...new Set(spellings)].map((text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return `(?:${literals.join("|")})`;
}

function hexOf(bytes: Buffer): string {
  return (bytes.toString("hex").match(/../g) ?? []).join("[\\s:]{0,2}");
}

/** Within longer text, as in a Basic header, a secret may start at any of three offsets, and be broken into lines. */
function base64Of(bytes: Buffer, offset: number): string {
  const whole = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64url");
  const own = whole.slice(Math.ceil((offset * 8) / 6), Math.floor(((offset + bytes.length) * 8) / 6));
  const digits = [...own].map((digit) => ({ "-": "(?:[-+]|%2b)", _: "(?:[_/]|%2f|\\\\/)" })[digit] ?? digit);
  return digits.join("[\\r\\n]{0,2}");
}
