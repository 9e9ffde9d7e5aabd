/**
 * An exception that is thrown from a timer, a callback or an emitter reaches no `catch`, and would end the process with
 * every other session's work in it. This finds the effect whose code threw, so that it alone fails.
 */
import { AsyncLocalStorage } from "node:async_hooks";

export interface Culprit {
  /** Code that this effect set going has thrown. The effect may have ended since. `rejection`: a promise that nothing awaited. */
  threw(error: unknown, rejection: boolean): void;
}

/**
 * Before Node 24, following a context slows down every promise in the process. There, a process that starts more
 * effects than this in a second stops following them, until it has seen its first uncaught exception.
 */
const FOLLOWED_PER_SECOND = Number.parseInt(process.versions.node, 10) >= 24 ? Number.POSITIVE_INFINITY : 200;

const running = new AsyncLocalStorage<Culprit>();
const second = { endsAtMs: 0, calls: 0, busy: false };
let hasThrown = false;
let workers = 0;

/** Calls an effect's function, so that whatever it sets going can be traced back to it. */
export function onBehalfOf<T>(culprit: Culprit, call: () => T): T {
  return hasThrown || !isBusy() ? running.run(culprit, call) : call();
}

/** Catches the uncaught exceptions of effects until the returned function is called. */
export function catchUncaught(): () => void {
  if (workers++ === 0) process.on("uncaughtException", onUncaught);
  return () => {
    if (--workers === 0) process.off("uncaughtException", onUncaught);
  };
}

/** Whether the exception that is being handled just now came from an effect. */
export function isFromEffect(): boolean {
  return running.getStore() !== undefined;
}

function isBusy(): boolean {
  if (FOLLOWED_PER_SECOND === Number.POSITIVE_INFINITY) return false;
  const nowMs = performance.now();
  if (nowMs >= second.endsAtMs) {
    second.busy = second.calls > FOLLOWED_PER_SECOND && nowMs < second.endsAtMs + 1_000;
    second.endsAtMs = nowMs + 1_000;
    second.calls = 0;
    if (second.busy) running.disable();
  }
  second.calls++;
  return second.busy;
}

function onUncaught(error: Error, origin: NodeJS.UncaughtExceptionOrigin): void {
  hasThrown = true;
  const culprit = running.getStore();
  if (culprit) {
    culprit.threw(error, origin === "unhandledRejection");
  } else if (process.listenerCount("uncaughtException") === 1) {
    // No effect threw it, and the program around the runtime has no handler. It ends as it would have without Troupe.
    process.off("uncaughtException", onUncaught);
    process.nextTick(() => {
      throw error;
    });
  }
}
