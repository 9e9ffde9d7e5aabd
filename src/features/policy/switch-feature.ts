/** A capability that is switched off ends its calls. An agent or a workflow that is switched off only holds its work. */
import { z } from "zod";
import { mustExist } from "../../agent/assignments/assignment.ts";
import { type EffectContext, EffectError, systemCaller } from "../../agent/engine.ts";
import type { Feature, Objection, ToolInvocation } from "../../agent/feature.ts";
import { pauseRun, resumeRun } from "../../agent/pause.ts";
import { memory } from "../../agent/run.ts";
import { RELEASED, releaseTopic, type SwitchedOff, switchBoard } from "./switches.ts";

const NAME = "switches";
const HELD = "switch.held";
const AGENT_OFF = "An operator has switched this agent off.";
const SWITCHED_OFF = { code: "switched_off", message: `${AGENT_OFF} It carries on once it is back on.` };

/** The capabilities that were off at the latest turn. A call that runs within that turn's step reaches no worker. */
const offAtTurn = memory<readonly string[] | undefined>("switchedOff", undefined);

export const switchFeature: Feature = {
  name: NAME,
  events: { [HELD]: { from: [], data: z.object({ turn: z.string().optional() }) }, [RELEASED]: { from: [] } },
  on: {
    [HELD](step, { data }) {
      mustExist(step);
      const { turn } = data as { turn?: string };
      if (turn !== undefined && (step.chartState !== "thinking" || step.cause.turn !== turn)) return;
      step.subscribe(releaseTopic(step.address.agent), { since: "now" });
      pauseRun(step, SWITCHED_OFF);
    },
    [RELEASED](step) {
      mustExist(step);
      step.unsubscribe(releaseTopic(step.address.agent));
      resumeRun(step, SWITCHED_OFF.code);
    },
  },
  async aroundTurn(turn, next) {
    const off = await offFor(turn.context);
    if (off.length === 0) return next(turn);
    if (off.some(isWholeAgent)) {
      await pauseSession(turn.context, turn.context.turn);
      throw new EffectError(AGENT_OFF, { code: "paused" });
    }
    turn.notes[NAME] = off.map(({ capability }) => capability);
    return next(turn);
  },
  afterTurn(step, _reply, note) {
    if (note || offAtTurn.get(step)) offAtTurn.set(step, note as string[] | undefined);
  },
  // A person's edit may come long after that turn, and is left to the worker.
  gate: (step, { name }) =>
    !step.caller && offAtTurn.get(step)?.includes(name) ? { deny: capabilityOff(name) } : undefined,
  precondition: switchObjection,
  async beforeItemEffect(context) {
    if ((await offFor(context)).some(isWholeAgent)) await pauseSession(context);
  },
};

/** What the switches of the session at `context.address` say to a call. */
export async function switchObjection({ context, name }: ToolInvocation): Promise<Objection | undefined> {
  const off = await offFor(context);
  if (off.some(({ capability }) => capability === name)) return { deny: capabilityOff(name) };
  if (!off.some(isWholeAgent)) return undefined;
  await pauseSession(context);
  return { hold: AGENT_OFF };
}

async function offFor({ runtime, address }: EffectContext): Promise<readonly SwitchedOff[]> {
  const off = (await runtime.use(switchBoard)?.off(address.tenant)) ?? [];
  return off.length === 0 ? off : off.filter(({ agent }) => agent === address.agent);
}

/** With a `turn`, the session pauses only if that turn is still under way. */
async function pauseSession(context: EffectContext, turn?: string): Promise<void> {
  const { runtime, address } = context;
  const system = systemCaller(address.tenant);
  await runtime.send(system, address, { type: HELD, data: { turn } });
  // The switch may have come back on before the session began to listen for that.
  runtime.use(switchBoard)?.forget(address.tenant);
  if (!(await offFor(context)).some(isWholeAgent)) await runtime.send(system, address, { type: RELEASED });
}

function isWholeAgent({ capability }: SwitchedOff): boolean {
  return capability === undefined;
}

function capabilityOff(name: string): string {
  return `An operator has switched "${name}" off.`;
}
