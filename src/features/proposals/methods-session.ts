/** Per agent and tenant: how its skills and workflows have fared, what is proposed, and the accepted versions. */

import { z } from "zod";
import {
  adminService,
  defineSession,
  type EffectContext,
  type Gateway,
  type SessionDefinition,
  type SessionRef,
  type Step,
  shortDigest,
} from "../../engine.ts";
import { companionName } from "../capabilities/companion.ts";
import { defineReview } from "../capabilities/review.ts";
import type { RunPlace } from "./traces.ts";
import {
  currentOf,
  type Form,
  type Method,
  NO_VERSIONS,
  type Proposal,
  type Version,
  type Versions,
} from "./version.ts";

const MAX_VERSIONS = 200;
const MAX_REJECTED = 50;
/** How many of a workflow's latest runs its exceptions are counted in. */
export const WINDOW = 10;

export const methodsOf = (agent: string): SessionRef => ({ agent: companionName("methods", agent), session: "agent" });

export async function versionsOf(runtime: Gateway, tenant: string, agent: string): Promise<Versions> {
  return (
    ((await runtime.require(adminService).peek({ tenant, ...methodsOf(agent) }))?.state as Versions | undefined) ??
    NO_VERSIONS
  );
}

/** A skill's successful run, or a workflow's run with the step at which it met an exception, if it did. */
export interface Observation {
  readonly method: string;
  readonly version: number;
  readonly place?: RunPlace;
  readonly exception?: string;
}

export interface MethodsHost {
  readonly agent: string;
  readonly reviewers: readonly string[];
  readonly afterRuns: number;
  readonly afterExceptions: number;
  readonly methods: ReadonlyMap<string, Method>;
  crystallise(method: string, places: readonly RunPlace[], context: EffectContext): Promise<Proposal | undefined>;
  dissolve(method: string, exceptions: Readonly<Record<string, number>>): Form;
}

const state = z.object({
  versions: z.array(z.custom<Version>()).default([]),
  current: z.record(z.string(), z.number()).default({}),
  recent: z.array(z.custom<Observation>()).default([]),
  /** Digests of the workflows that were turned down, which are not proposed again. */
  rejected: z.array(z.string()).default([]),
});

type Own = Step<z.output<typeof state>>;

const digestOf = ({ form }: Proposal): string => shortDigest(JSON.stringify(form), 16);

function accept(step: Own, { method, base, form }: Proposal, acceptedBy: string): void {
  const { versions, current } = step.state;
  if (versions.length >= MAX_VERSIONS) step.refuse(`An agent has at most ${MAX_VERSIONS} versions.`, "too_large");
  const version = versions.length + 1;
  const made = { method, base, form, version, acceptedBy, at: step.now };
  step.setState({ versions: [...versions, made], current: { ...current, [method]: version } });
}

export function defineMethods(host: MethodsHost): SessionDefinition {
  const { reviewers, methods } = host;
  const standing = (step: Own, name: string): number => {
    const method = methods.get(name);
    return method ? (currentOf(step.state, method)?.version ?? 0) : -1;
  };
  const startOver = (step: Own, name: string): void =>
    step.setState({ recent: step.state.recent.filter(({ method }) => method !== name) });
  const pending = (step: Own, name: string) => step.open(proposal).filter(({ data }) => data.proposal.method === name);

  const proposal = defineReview({
    kind: "proposal",
    subject: z.object({ proposal: z.custom<Proposal>() }),
    reviewers,
    approve: "Make this the new version.",
    reject: "Keep the present version.",
    title: ({ proposal: { method, form } }) => `Make ${method} a ${form.kind}`,
    view: (data) => data.proposal,
    decided(given, { proposal: made }, { approved, by }) {
      const step = given as Own;
      if (approved) accept(step, made, by);
      else if (made.form.kind === "workflow")
        step.setState({ rejected: [...step.state.rejected, digestOf(made)].slice(-MAX_REJECTED) });
      startOver(step, made.method);
    },
  });

  function observed(step: Own, seen: Observation): void {
    const { method, version } = seen;
    if (version !== standing(step, method) || pending(step, method).length > 0) return;
    const others = step.state.recent.filter((other) => other.method !== method);
    const same = step.state.recent.filter((other) => other.method === method && other.version === version);
    const own = [...same, seen].slice(-(seen.place ? host.afterRuns : WINDOW));
    step.setState({ recent: [...others, ...own] });
    if (seen.place && own.length === host.afterRuns)
      step.run("crystallise", { method, version, places: own.map(({ place }) => place) });
    const failed = own.flatMap(({ exception }) => exception ?? []);
    if (failed.length < host.afterExceptions) return;
    const exceptions = Object.fromEntries(
      failed.map((name) => [name, failed.filter((other) => other === name).length]),
    );
    const { base } = methods.get(method) as Method;
    const made = { method, base, form: host.dissolve(method, exceptions), evidence: { runs: own.length, exceptions } };
    step.add(proposal.create({ proposal: made }));
  }

  return defineSession({
    name: methodsOf(host.agent).agent,
    description: `The proposed and accepted versions of the skills and workflows of "${host.agent}".`,
    roles: Object.fromEntries(reviewers.map((role) => [role, { sessions: "all" as const }])),
    state,
    items: [proposal],
    events: {
      observed: { from: [], data: z.custom<Observation>() },
      rollBack: {
        from: [...reviewers, "operator"],
        data: z.object({ method: z.string(), to: z.number().int().min(0).optional() }),
        description: "Go back to the version before, or to a given one. Version 0 is the code's.",
      },
    },
    effects: {
      crystallise: {
        effect: "read",
        background: true,
        run: ({ method, places }: { method: string; places: RunPlace[] }, context: EffectContext) =>
          host.crystallise(method, places, context),
      },
    },
    on: {
      observed: (step, { data }) => observed(step as Own, data),
      "effect.settled"(given, { data: { input, output } }) {
        const step = given as Own;
        const made = output as Proposal | undefined;
        if (!made || standing(step, made.method) !== (input as Observation).version) return;
        if (pending(step, made.method).length === 0 && !step.state.rejected.includes(digestOf(made)))
          step.add(proposal.create({ proposal: made }));
      },
      rollBack(given, { data: { method, to } }) {
        const step: Own = given as Own;
        const now = standing(step, method);
        if (now < 0) step.refuse(`"${method.slice(0, 64)}" is not a skill or a workflow of this agent.`, "not_found");
        const own = step.state.versions.filter(
          (other) => other.method === method && other.base === methods.get(method)?.base,
        );
        const target = to ?? own.findLast(({ version }) => version < now)?.version ?? 0;
        if (target === now || (target > 0 && !own.some(({ version }) => version === target)))
          step.refuse(`"${method}" is at version ${now}, and has no such other version to go to.`);
        step.setState({ current: { ...step.state.current, [method]: target } });
        for (const { id } of pending(step, method)) step.tell(proposal, id, { type: "withdraw" });
        startOver(step, method);
      },
    },
    views: {
      "*": ({ data: { versions, current } }) => ({ versions, current }),
      operator: ({ data: { current } }) => ({ current }),
    },
  }) as SessionDefinition;
}
