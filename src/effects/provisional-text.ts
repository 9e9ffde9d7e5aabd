import type { Grant, Notice } from "../actors/commands.ts";
import type { EffectOptions } from "../machines/effect.ts";
import { LIMITS } from "../machines/limits.ts";

/** What one attempt at an effect has streamed to its session's watchers. None of it is stored. */
export class ProvisionalText {
  main = "";
  readonly #grant: Grant;
  readonly #options: EffectOptions;
  readonly #publish: (notice: Notice) => void;
  #channels: Map<string, string> | undefined;
  #restarts: number | undefined;

  constructor(grant: Grant, options: EffectOptions, publish: (notice: Notice) => void) {
    this.#grant = grant;
    this.#options = options;
    this.#publish = publish;
  }

  add(text: string, channel: string | undefined): void {
    const before = channel === undefined ? this.main : (this.#channels?.get(channel) ?? "");
    if (text === "" || before.length > LIMITS.resultBytes) return;
    this.#show(channel, before.length, text);
    if (channel === undefined) this.main = before + text;
    else this.#channels = (this.#channels ?? new Map()).set(channel, before + text);
  }

  restart(): void {
    const shown = [undefined, ...(this.#channels?.keys() ?? [])];
    if (this.main === "" && shown.length === 1) return;
    this.main = "";
    this.#channels = undefined;
    this.#restarts = (this.#restarts ?? 0) + 1;
    for (const channel of shown) this.#show(channel, 0, "");
  }

  /** Sends the text so far, for a watcher who has just joined. */
  replay(): void {
    if (this.main !== "") this.#show(undefined, 0, this.main);
    for (const [channel, text] of this.#channels ?? []) this.#show(channel, 0, text);
  }

  #show(channel: string | undefined, offset: number, text: string): void {
    const to = channel === undefined ? this.#options.streamsTo : this.#options.channels?.[channel];
    const { id, item, attempt } = this.#grant.effect;
    if (to) this.#publish({ effect: id, item, attempt, restarts: this.#restarts, channel, offset, text, to });
  }
}
