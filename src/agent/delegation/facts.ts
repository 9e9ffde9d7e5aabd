/** Facts that reach a session go on to the approvals of its descendants, and stop them even while on their way. */

import { z } from "zod";
import { mustExist, post, relayed } from "../assignments/assignment.ts";
import { adminService, type Delivered, type SessionRef, type Step, writeJson } from "../engine.ts";
import type { Feature, ToolInvocation } from "../feature.ts";
import { noteUnshown } from "../gate/unshown-facts.ts";
import { memory } from "../memory.ts";
import { currentRun } from "../run.ts";
import { eventName, ToolError } from "../tool.ts";
import { attribution, prompt } from "../transcript.ts";

const RECHECK_MS = 500;

const fact = z.object({
  type: z.string(),
  data: z.unknown().optional(),
  /** How deep the session stands that first stored it, and its position there. */
  depth: z.number(),
  seq: z.number(),
  /** It invalidates nothing today, so the child only notes that it came. */
  noted: z.boolean().optional(),
});

export type Fact = z.output<typeof fact>;
export const factEvent = { from: [], data: fact } as const;

/** The position of the last fact of each type that this session passed down. */
const passed = memory<Readonly<Record<string, number>>>("passed", {});

interface Heard {
  /** The position of the last fact heard from each ancestor, by its depth. */
  readonly upTo: Readonly<Record<number, number>>;
  /** Set within the step that a parent's fact arrives in, so that it is passed on once. */
  readonly at?: number;
  /** The calls whose start was committed before a parent's fact arrived. */
  readonly late?: readonly string[];
}

const heard = memory<Heard>("heard", { upTo: {} });

/** The positions up to which a new child need not hear from each of its ancestors. */
export function alreadyKnown(step: Step, depth: number, since: number): Heard["upTo"] {
  return { ...heardUpTo(step.state), [depth]: since };
}

function heardUpTo(state: unknown): Heard["upTo"] {
  return { ...post.read(state)?.lineage?.known, ...heard.read(state).upTo };
}

export function passDown(step: Step, child: SessionRef, event: Delivered, noted: readonly string[]): void {
  const { type, data, written, seq, sender = step.startedBy } = event;
  const own = type !== "work.fact";
  if (own && heard.get(step).at === seq) return;
  if (own) passed.set(step, { ...passed.get(step), [type]: seq });
  // The child has a schema of its own for the event, so it gets the data as the sender wrote it.
  const depth = post.get(step)?.lineage?.ancestors.length ?? 0;
  const as = relayed({ sub: sender.sub, roles: sender.roles, tenant: step.address.tenant });
  step.send(
    child,
    { type: "work.fact", data: own ? { type, data: written ?? data, depth, seq, noted: noted.includes(type) } : data },
    { as, awaited: true },
  );
}

export interface FactSetup {
  /** The session's own events. */
  readonly declared: readonly string[];
  /** Events that invalidate approvals further down, which its model must see before it hands work on. */
  readonly shown: readonly string[];
  readonly hasModel: boolean;
  /** Whether any of its approvals can be invalidated. */
  readonly guarded: boolean;
  /** Whether a policy may ask for approvals, which any of its events may then invalidate. */
  readonly policed: boolean;
  /** Approvals that were granted earlier, and that all later calls rest on. */
  readonly standing?: { invalidatedBy(step: Step): string[]; haveFallen(state: unknown): boolean };
}

/** The events that can stop a call: through an approval of its own, or through one that it rests on. */
interface Threats {
  readonly own: readonly string[];
  readonly standing: readonly string[];
}

export function parentFacts({ declared, shown, hasModel, guarded, policed, standing }: FactSetup): Feature {
  const hearing: Feature = {
    name: "parentFacts",
    events: { "work.fact": factEvent },
    on: {
      "work.fact"(step, event) {
        mustExist(step);
        const { type, data, depth, seq, noted } = event.data as Fact;
        const before = heard.get(step);
        heard.set(step, { ...before, upTo: { ...before.upTo, [depth]: seq }, at: step.seq });
        if (!currentRun(step)) return;
        if (noted) {
          if (hasModel && declared.includes(type)) noteUnshown(step, { ...event, type, data }, undefined);
        } else if (declared.includes(type)) step.raise({ type, data });
        else if (shown.includes(type)) {
          const about = { type, ...attribution(event.sender ?? step.startedBy) };
          prompt(step, data === undefined ? "" : writeJson(data), { is: "event", about });
        }
      },
    },
  };
  if (!guarded) return hearing;
  return {
    ...hearing,
    gate(step, { tool }) {
      if (!post.get(step)?.lineage) return undefined;
      const own = policed ? declared : (tool.approval?.invalidatedBy?.map(eventName) ?? []);
      return { carry: { own, standing: standing?.invalidatedBy(step) ?? [] } satisfies Threats };
    },
    guards: (_, tool) => Boolean(policed || standing || tool.approval?.invalidatedBy?.length),
    onItems(step, changes) {
      const before = heard.get(step);
      if (before.at !== step.seq) return;
      const approvals = changes.map(({ item }) => item.data as { lateFact?: { seq: number }; call: string });
      const late = approvals.filter(({ lateFact }) => lateFact?.seq === step.seq).map(({ call }) => call);
      if (late.length > 0) heard.set(step, { ...before, late: [...late, ...(before.late ?? [])].slice(0, 128) });
    },
    async precondition(call) {
      const type = await factOnItsWay(call, standing);
      // Once it has arrived, the approval itself judges whether it matters.
      if (type) throw new ToolError(overtaken(type), { retry: { afterMs: RECHECK_MS } });
      return undefined;
    },
    async aroundTool(call, next, phase) {
      // The start is committed, so a fact that a parent stored before it is found here at the latest.
      const mayHaveActed = call.tool.run && call.tool.effect === "idempotent" && call.context.attempt > 1;
      const type = phase === "run" && !mayHaveActed ? await factOnItsWay(call, standing) : undefined;
      if (type) throw new ToolError(overtaken(type));
      return next(call);
    },
  };
}

function overtaken(type: string): string {
  return `It did not run. The event "${type}" reached the delegating session after the approval was asked for.`;
}

async function factOnItsWay(
  { id, carried, approvals, context }: ToolInvocation,
  standing: FactSetup["standing"],
): Promise<string | undefined> {
  const threats = carried.parentFacts as Threats | undefined;
  const types = threats ? [...(approvals.length > 0 ? threats.own : []), ...threats.standing] : [];
  if (types.length === 0) return undefined;
  const { runtime, address } = context;
  const own = (await runtime.require(adminService).peek(address))?.state ?? {};
  const upTo = heardUpTo(own);
  if (heard.read(own).late?.includes(id) || standing?.haveFallen(own)) return types.join('" or "');
  for (const [depth, ancestor] of (post.read(own)?.lineage?.ancestors ?? []).entries()) {
    const above = await runtime
      .require(adminService)
      .peek({ ...ancestor, tenant: address.tenant }, { open: "delegation" });
    // An event that is stored but not applied has not been passed down, and is a fact all the same.
    const { unapplied = [], state = {} } = above ?? {};
    const positions = passed.read(state);
    const unheard = types.find((type) => unapplied.includes(type) || (positions[type] ?? 0) > (upTo[depth] ?? 0));
    if (unheard) return unheard;
  }
  return undefined;
}
