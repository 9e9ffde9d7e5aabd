const STOPPER = Symbol("stopper");

const SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: { [STOPPER]: Stopper }): AbortSignal {
    return this[STOPPER].signal;
  },
};

/** An abort controller that makes its signal only if somebody asks: one costs more than the rest of a quick effect. */
export class Stopper {
  #controller: AbortController | undefined;
  #reason: Error | undefined;

  get stopped(): boolean {
    return this.#reason !== undefined;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  stop(reason: Error): void {
    this.#reason ??= reason;
    this.#controller?.abort(this.#reason);
  }

  /** Gives an object the property `signal`, which a copy of it keeps too. */
  attach<T extends object>(holder: T): T & { readonly signal: AbortSignal } {
    (holder as { [STOPPER]?: Stopper })[STOPPER] = this;
    return Object.defineProperty(holder, "signal", SIGNAL) as T & { readonly signal: AbortSignal };
  }
}
