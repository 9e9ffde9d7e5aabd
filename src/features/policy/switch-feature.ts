import { z } from "zod";
import { mustExist } from "../../agent/assignments/assignment.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import type { ModelReply } from "../../agent/models/model.ts";
import { loop, memory } from "../../agent/run.ts";
import { type EffectContext, EffectError, type Step, systemCaller } from "../../engine.ts";
import { RELEASED, releaseTopic, type SwitchedOff, switchBoard } from "./switches.ts";

const NAME = "switches";
const HELD = "switch.held";
const SWITCHED_OFF = "switched_off";
const AGENT_OFF = "An operator has switched this agent off.";

/** The capabilities that were off at the latest turn. Tools that run within the step never reach a worker's check. */
const offAtTurn = memory<readonly string[] | undefined>("switchedOff", undefined);

export const switchFeature: Feature = {
  name: NAME,
  events: { [HELD]: { from: [], data: z.object({ turn: z.string().optional() }) }, [RELEASED]: { from: [] } },
  on: {
    [HELD](step, { data }) {
      mustExist(step);
      if (step.chartState !== "thinking" || step.cause.turn !== (data as { turn?: string }).turn) return;
      step.subscribe(releaseTopic(step.address.agent));
      loop.patch(step, { error: { code: SWITCHED_OFF, message: `${AGENT_OFF} It carries on once it is back on.` } });
      step.raise({ type: "pause" });
    },
    [RELEASED](step) {
      mustExist(step);
      step.unsubscribe(releaseTopic(step.address.agent));
      if (step.chartState === "paused" && loop.get(step).error?.code === SWITCHED_OFF) step.raise({ type: "resume" });
    },
  },
  async aroundTurn(turn, next) {
    const off = await offFor(turn.context);
    if (off.length === 0) return next(turn);
    if (off.some(isWholeAgent)) return hold(turn);
    turn.notes[NAME] = off.map(({ capability }) => capability);
    return next(turn);
  },
  afterTurn(step: Step, _reply: ModelReply, note: unknown) {
    if (note || offAtTurn.get(step)) offAtTurn.set(step, note as string[] | undefined);
  },
  // A person's edit may come long after that turn, and is left to the worker.
  gate: (step, { name }) =>
    !step.caller && offAtTurn.get(step)?.includes(name) ? { deny: capabilityOff(name) } : undefined,
  async precondition({ context, name }) {
    const off = await offFor(context);
    if (off.some(isWholeAgent)) return AGENT_OFF;
    return off.some(({ capability }) => capability === name) ? capabilityOff(name) : undefined;
  },
};

async function offFor({ runtime, address }: EffectContext): Promise<readonly SwitchedOff[]> {
  const off = (await runtime.use(switchBoard)?.off(address.tenant)) ?? [];
  return off.length === 0 ? off : off.filter(({ agent }) => agent === address.agent);
}

/** Pauses the run in place of calling the model. */
async function hold({ context }: Turn): Promise<never> {
  const { runtime, address, turn } = context;
  const system = systemCaller(address.tenant);
  await runtime.send(system, address, { type: HELD, data: { turn } });
  // The switch may have come back on before the session began to listen for that.
  runtime.use(switchBoard)?.forget(address.tenant);
  if (!(await offFor(context)).some(isWholeAgent)) await runtime.send(system, address, { type: RELEASED });
  throw new EffectError(AGENT_OFF, { code: "paused" });
}

function isWholeAgent({ capability }: SwitchedOff): boolean {
  return capability === undefined;
}

function capabilityOff(name: string): string {
  return `An operator has switched "${name}" off.`;
}
