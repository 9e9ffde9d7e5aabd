import { type Clock, type Duration, toMs } from "../agent/engine.ts";

/** Real time, which a test can push forward. Short waits such as backoffs still pass by themselves. */
export interface VirtualClock extends Clock {
  /** Jumps ahead, and runs each timer that the jump passes. */
  advance(duration: Duration): void;
}

interface Timer {
  readonly at: number;
  readonly task: () => void;
  handle?: NodeJS.Timeout;
}

export function virtualClock(start: number | Date = Date.now()): VirtualClock {
  let offsetMs = Number(start) - Date.now();
  const timers = new Set<Timer>();
  const now = (): number => Date.now() + offsetMs;
  const fire = (timer: Timer): void => {
    clearTimeout(timer.handle);
    if (timers.delete(timer)) timer.task();
  };
  const arm = (timer: Timer): void => {
    clearTimeout(timer.handle);
    timer.handle = setTimeout(fire, Math.max(0, timer.at - now()), timer);
  };
  return {
    now,
    soon: (task) => void setImmediate(task),
    after(delayMs, task) {
      const timer = { at: now() + delayMs, task };
      timers.add(timer);
      arm(timer);
      return () => {
        clearTimeout((timer as Timer).handle);
        timers.delete(timer);
      };
    },
    advance(duration) {
      offsetMs += toMs(duration, "The time to advance");
      for (const timer of [...timers].sort((a, b) => a.at - b.at)) {
        if (timer.at <= now()) fire(timer);
        else if (timers.has(timer)) arm(timer);
      }
    },
  };
}
