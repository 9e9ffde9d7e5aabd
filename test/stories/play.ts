/** Plays a plot to its end, and judges it. */
import { messageOf } from "../../src/agent/engine.ts";
import { checkHistory } from "../../src/testing/promises/check.ts";
import { describeSession, type History, type Violation } from "../../src/testing/promises/history.ts";
import { survey } from "../../src/testing/promises/survey.ts";
import { checkWaiting, describeWait, waitingSessions } from "../../src/testing/promises/waiting.ts";
import { appOf, isRefused, SCHEDULE_MANAGER, SCHEDULED_REF } from "./app.ts";
import { MOVES } from "./moves.ts";
import { Performance } from "./performance.ts";
import type { Plot } from "./plot.ts";
import { helpOnce, switchAllOn } from "./remedies.ts";
import { LEDGER_SECRET, PEOPLE, TOKEN_PREFIX } from "./world.ts";
import { checkWorld } from "./world-checks.ts";

const MAX_ROUNDS = 25;
const OPTIONS = {
  secrets: { [LEDGER_SECRET]: ["manager", "model"], [TOKEN_PREFIX]: [] },
  sameInput: (a, b) =>
    a.ref === b.ref && a.amount === b.amount && a.followsUp === b.followsUp && a.currency === b.currency,
};

export interface Outcome {
  readonly lines: readonly string[];
  readonly violations: readonly Violation[];
  readonly history: History;
}

export async function play({ recipe, steps }: Plot): Promise<Outcome> {
  const performance = new Performance(recipe, await appOf(recipe));
  const { runtime, lines, history, witness, world } = performance;
  const violations: Violation[] = [];
  const crashed = (error: unknown): void => {
    const rule = `an error escaped: ${messageOf(error).slice(0, 60)}`;
    violations.push({ promise: 7, rule, detail: error instanceof Error ? String(error.stack) : String(error) });
  };
  if (recipe.slip && !isRefused(recipe.slip))
    violations.push({
      promise: 9,
      rule: `a slip in a definition was accepted: ${recipe.slip}`,
      detail: `A wrong ${recipe.slip} was accepted in silence.`,
    });
  world.tickets.set(SCHEDULED_REF, {
    ref: SCHEDULED_REF,
    by: SCHEDULE_MANAGER.sub,
    tool: "pay",
    order: "1",
    amount: 9,
    model: "snoops",
  });
  process.on("uncaughtException", crashed).on("unhandledRejection", crashed);
  try {
    await runtime.start();
    for (const step of steps) {
      performance.stepBeganAt = witness.now();
      if (step.childrenLag) lines.push("for the next step, the children's store is down");
      for (const agent of step.childrenLag ? ["clerk", "payout", "transfer"] : []) runtime.unwritable.add(agent);
      performance.via = step.childrenLag ? undefined : step.via;
      await MOVES[step.is](performance, step);
      runtime.unwritable.clear();
      await performance.proceed(step.stages, step.shuffle);
      // Hurried steps share one millisecond, and the others do not.
      if (step.stages === undefined) runtime.timeline.now += 1;
    }
    violations.push(...(await windDown(performance)));
  } catch (error) {
    crashed(error);
  } finally {
    await runtime.halt();
    process.off("uncaughtException", crashed).off("unhandledRejection", crashed);
  }
  return { lines, history, violations: [...violations, ...checkHistory(history, OPTIONS), ...checkWorld(performance)] };
}

/** Promise 10: whatever still waits must be on a list, and doing what the lists ask must bring it all to rest. */
async function windDown(performance: Performance): Promise<Violation[]> {
  const { runtime, history, witness } = performance;
  const people = Object.values(PEOPLE).filter(({ sub }) => !["max", "meg", "fred", "mona", "flo"].includes(sub));
  performance.crash = undefined;
  performance.via = undefined;
  performance.stepBeganAt = witness.now();
  await switchAllOn(performance);
  await comeToRest(performance);
  const lists = await runtime.call((node) => survey(people, node, witness));
  const silent = [...checkWaiting(history, lists)];
  if (silent.length > 0) return silent;
  for (let round = 0; round < MAX_ROUNDS && waitingSessions(history).length > 0; round++) {
    performance.stepBeganAt = witness.now();
    if (!(await helpOnce(performance))) {
      const hasDeadline = waitingSessions(history).some(({ items }) =>
        [...items.values()].some(({ hasTimer }) => hasTimer),
      );
      if (!hasDeadline) break;
      await MOVES.wait(performance, { is: "wait", minutes: round < 4 ? 11 : 73 * 60 });
    }
    await comeToRest(performance);
  }
  return waitingSessions(history)
    .slice(-1)
    .map((session) => ({
      promise: 10,
      rule: `no remedy ends the wait for ${describeWait(session)}`,
      detail: `Everyone did what their lists asked, and ${describeSession(session)} is still ${session.state}.`,
    }));
}

async function comeToRest(performance: Performance): Promise<void> {
  const { runtime, history } = performance;
  await performance.proceed();
  for (let round = 0; round < MAX_ROUNDS && waitingSessions(history).length > 0; round++) {
    // The first round lets the short waits of the runtime's own pass, such as the one before a send is tried again.
    const retryAt = (await runtime.nextRetryAt()) ?? (round === 0 ? runtime.timeline.now + 60_000 : undefined);
    if (retryAt === undefined) return;
    await runtime.jump(retryAt - runtime.timeline.now);
    await performance.proceed();
  }
}
