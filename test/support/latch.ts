export interface Latch {
  /** Resolves once something is waiting in `pass`. */
  readonly reached: Promise<void>;
  pass(): Promise<void>;
  open(): void;
}

/** Holds a tool or a model at a chosen point, so that a test decides how a race falls. */
export function latch(): Latch {
  let arrive = (): void => {};
  let open = (): void => {};
  const reached = new Promise<void>((resolve) => {
    arrive = resolve;
  });
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return {
    reached,
    open,
    pass() {
      arrive();
      return opened;
    },
  };
}

export function never(): Promise<never> {
  return new Promise(() => {});
}

export function untilAborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
  });
}
