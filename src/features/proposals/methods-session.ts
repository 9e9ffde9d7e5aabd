/** Per agent and tenant: how its skills and workflows have fared, what is proposed, and the accepted versions. */
import { z } from "zod";
import { idOf } from "../../agent/assignments/assignment.ts";
import {
  adminService,
  defineSession,
  type EffectContext,
  type Gateway,
  type SessionDefinition,
  type SessionRef,
  type Step,
  systemCaller,
} from "../../agent/engine.ts";
import { companionName } from "../capabilities/companion.ts";
import { defineReview } from "../capabilities/review.ts";
import { allSteps } from "../workflows/description.ts";
import type { Exception } from "./dissolve.ts";
import type { Findings } from "./study.ts";
import { distinct } from "./trace.ts";
import type { RunPlace } from "./trace-reader.ts";
import {
  currentOf,
  type Form,
  type Method,
  NO_VERSIONS,
  needsReview,
  type Proposal,
  type SkillEvidence,
  type Version,
  type Versions,
} from "./version.ts";

const MAX_VERSIONS = 200;
const MAX_REJECTED = 50;
/** How many of a workflow's latest runs its exceptions are counted in. */
export const WINDOW = 10;
/** How many of a skill's latest runs are learned from. Runs without a skill are of many tasks, and get twice as many. */
const RECENT_RUNS = 60;
/** Once this many runs have led to no proposal, only every fifth run is followed by a study. */
const SLOW_AFTER_RUNS = 50;
/** The method of runs that followed no skill. */
export const NO_SKILL = "";

export const methodsOf = (agent: string): SessionRef => ({ agent: companionName("methods", agent), session: "agent" });

export async function versionsOf(runtime: Gateway, tenant: string, agent: string): Promise<Versions> {
  const stored = await runtime.require(adminService).peek({ tenant, ...methodsOf(agent) });
  return (stored?.state as Versions | undefined) ?? NO_VERSIONS;
}

/** A run of the model's own, with its place, or a workflow's run. */
export interface Observation extends Exception {
  readonly method: string;
  readonly version: number;
  readonly place?: RunPlace;
}

export function observe(step: Step, agent: string, data: Observation): void {
  step.send(methodsOf(agent), { type: "observed", data }, { as: systemCaller(step.address.tenant) });
}

export interface StudyOrder {
  readonly method: string;
  readonly version: number;
  readonly places: readonly RunPlace[];
  /** How many of the places, the latest, no study has seen. */
  readonly fresh: number;
  readonly pending: Readonly<Record<string, Proposal>>;
}

export interface MethodsHost {
  readonly agent: string;
  readonly reviewers: readonly string[];
  readonly afterRuns: number;
  /** How many of a workflow's last runs must fail, and how many must fail or be handed back. */
  readonly afterFailures: number;
  readonly afterExceptions: number;
  methodOf(name: string): Method | undefined;
  study(order: StudyOrder, context: EffectContext): Promise<Findings>;
  dissolve(method: string, current: Version | undefined, evidence: SkillEvidence): Form;
}

const state = z.object({
  versions: z.array(z.custom<Version>()).default([]),
  current: z.record(z.string(), z.number()).default({}),
  recent: z.array(z.custom<Observation>()).default([]),
  /** By method: how many runs no study has seen, and whether one is under way. Runs that come meanwhile share the next. */
  studies: z.record(z.string(), z.object({ fresh: z.number(), running: z.boolean() })).optional(),
  /** Digests of the workflows that were turned down, which are not proposed again. */
  rejected: z.array(z.string()).default([]),
});

type Own = Step<z.output<typeof state>>;

/** Guards shift with each run, so a workflow is known by the calls that it makes. */
function digestOf({ method, form }: Proposal): string {
  const steps = form.kind === "workflow" ? allSteps(form.workflow.steps) : [];
  return idOf(
    method,
    steps.flatMap((step) => ("tool" in step ? [[step.tool, Object.keys(step.input ?? {})]] : [])),
  );
}

function accept(step: Own, { method, base, form }: Proposal, acceptedBy: string): void {
  const { versions, current } = step.state;
  if (versions.length >= MAX_VERSIONS) step.refuse(`An agent has at most ${MAX_VERSIONS} versions.`, "too_large");
  const version = versions.length + 1;
  const made = { method, base, form, version, acceptedBy, at: step.now };
  step.setState({ versions: [...versions, made], current: { ...current, [method]: version } });
}

function titleOf({ method, form }: Proposal): string {
  return form.kind === "workflow" && form.guarded === false
    ? `Keep ${method} a workflow, though it has no guards`
    : `Make ${method} a ${form.kind}`;
}

export function defineMethods(host: MethodsHost): SessionDefinition {
  const { reviewers } = host;
  const currentIn = (step: Own, name: string): Version | undefined => {
    const method = host.methodOf(name);
    return method && currentOf(step.state, method);
  };
  const standing = (step: Own, name: string): number =>
    name === NO_SKILL || host.methodOf(name) ? (currentIn(step, name)?.version ?? 0) : -1;
  const startOver = (step: Own, name: string): void =>
    step.setState({ recent: step.state.recent.filter(({ method }) => method !== name) });
  const pending = (step: Own, name: string) => step.open(proposal).filter(({ data }) => data.proposal.method === name);
  const withdraw = (step: Own, items: readonly { readonly id: string }[]): void => {
    for (const { id } of items) step.tell(proposal, id, { type: "withdraw" });
  };

  const proposal = defineReview({
    kind: "proposal",
    subject: z.object({ proposal: z.custom<Proposal>() }),
    reviewers,
    approve: "Make this the new version.",
    reject: "Keep the present version.",
    title: (data) => titleOf(data.proposal),
    view: ({ proposal: { shadowing, ...shown } }) => shown,
    decided(given, { proposal: made }, { approved, by }) {
      const step = given as Own;
      if (approved) accept(step, made, by);
      else if (made.shadowing)
        step.setState({ rejected: [...step.state.rejected, digestOf(made)].slice(-MAX_REJECTED) });
      startOver(step, made.method);
    },
  });

  function observed(step: Own, seen: Observation): void {
    const { method, version, place } = seen;
    if (version !== standing(step, method) || (!place && pending(step, method).length > 0)) return;
    const isOwn = (other: Observation): boolean => other.method === method && Boolean(other.place) === Boolean(place);
    const same = step.state.recent.filter((other) => isOwn(other) && other.version === version);
    const own = [...same, seen].slice(-(place ? (method === NO_SKILL ? 2 : 1) * RECENT_RUNS : WINDOW));
    step.setState({ recent: [...step.state.recent.filter((other) => !isOwn(other)), ...own] });
    if (!place) {
      considerDissolving(step, method, own);
      return;
    }
    const { fresh = 0, running = false } = step.state.studies?.[method] ?? {};
    step.setState({ studies: { ...step.state.studies, [method]: { fresh: fresh + 1, running } } });
    beginStudy(step, method);
  }

  /** `withdrawn` are items that this step has already told to withdraw. */
  function beginStudy(step: Own, method: string, withdrawn: readonly string[] = []): void {
    const { fresh = 0, running } = step.state.studies?.[method] ?? {};
    const places = step.state.recent.flatMap((seen) => (seen.method === method ? (seen.place ?? []) : []));
    const waiting = step
      .open(proposal)
      .filter(
        ({ id, data: { proposal: made } }) =>
          made.shadowing && (made.shadowing.task ? NO_SKILL : made.method) === method && !withdrawn.includes(id),
      );
    const due =
      waiting.length > 0 || (places.length >= host.afterRuns && (places.length <= SLOW_AFTER_RUNS || fresh >= 5));
    if (running || fresh === 0 || !due) return;
    step.setState({ studies: { ...step.state.studies, [method]: { fresh: 0, running: true } } });
    const byItem = Object.fromEntries(waiting.map(({ id, data }) => [id, data.proposal]));
    step.run("study", { method, version: standing(step, method), places, fresh, pending: byItem } satisfies StudyOrder);
  }

  function studied(step: Own, { method, version }: StudyOrder, findings: Findings | undefined): void {
    const { fresh = 0 } = step.state.studies?.[method] ?? {};
    step.setState({ studies: { ...step.state.studies, [method]: { fresh, running: false } } });
    const withdrawn: string[] = [];
    for (const { id, data } of step.open(proposal)) {
      const evidence = findings?.shadowed[id];
      if (evidence) step.update(proposal, id, { proposal: { ...data.proposal, evidence } });
      else if (evidence === null) withdrawn.push(id);
    }
    for (const made of standing(step, method) === version ? (findings?.proposals ?? []) : []) {
      const rivals = pending(step, made.method);
      const waits = rivals.some(({ id, data }) => data.proposal.evidence && !withdrawn.includes(id));
      if (
        waits ||
        currentIn(step, made.method)?.form.kind === "workflow" ||
        step.state.rejected.includes(digestOf(made))
      )
        continue;
      withdrawn.push(...rivals.map(({ id }) => id));
      step.add(proposal.create({ proposal: made }));
    }
    withdraw(
      step,
      withdrawn.map((id) => ({ id })),
    );
    beginStudy(step, method, withdrawn);
  }

  function considerDissolving(step: Own, method: string, runs: readonly Observation[]): void {
    const troubled = runs.filter(({ exception }) => exception !== undefined);
    const failures = troubled.filter(({ handedBack }) => !handedBack).length;
    if (failures < host.afterFailures && troubled.length < host.afterExceptions) return;
    const bySteps = distinct(troubled.map(({ exception }) => exception as string)).map(
      (name) => [name, troubled.filter(({ exception }) => exception === name)] as const,
    );
    const evidence = {
      runs: runs.length,
      exceptions: Object.fromEntries(bySteps.map(([name, own]) => [name, own.length])),
      causes: Object.fromEntries(
        bySteps.map(([name, own]) => [name, distinct(own.flatMap(({ cause }) => cause || []))]),
      ),
    };
    const { base } = host.methodOf(method) as Method;
    step.add(
      proposal.create({
        proposal: { method, base, form: host.dissolve(method, currentIn(step, method), evidence), evidence },
      }),
    );
  }

  /** What release 0.1.0 derived has no guards. It stops being used, and a reviewer decides anew. */
  function reviewUnguarded(step: Own): void {
    withdraw(
      step,
      step.open(proposal).filter(({ data }) => needsReview(data.proposal)),
    );
    for (const [method, number] of Object.entries(step.state.current)) {
      const { form, base } = step.state.versions[number - 1] ?? {};
      if (form?.kind !== "workflow" || !needsReview({ form }) || base === undefined) continue;
      step.setState({ current: { ...step.state.current, [method]: 0 } });
      withdraw(step, pending(step, method));
      if (host.methodOf(method)?.base === base)
        step.add(proposal.create({ proposal: { method, base, form: { ...form, guarded: false } } }));
    }
  }

  function rollBack(step: Own, method: string, to: number | undefined): void {
    const base = host.methodOf(method)?.base;
    if (base === undefined)
      step.refuse(`"${method.slice(0, 64)}" is not a skill or a workflow of this agent.`, "not_found");
    const now = standing(step, method);
    const own = step.state.versions.filter(
      (other) => other.method === method && other.base === base && !needsReview(other),
    );
    const target = to ?? own.findLast(({ version }) => version < now)?.version ?? 0;
    if (target === now || (target > 0 && !own.some(({ version }) => version === target)))
      step.refuse(`"${method}" is at version ${now}, and has no such other version to go to.`);
    step.setState({ current: { ...step.state.current, [method]: target } });
    withdraw(step, pending(step, method));
    startOver(step, method);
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
      study: {
        effect: "read",
        background: true,
        run: (order: StudyOrder, context: EffectContext) => host.study(order, context),
      },
    },
    onWake: (step) => reviewUnguarded(step as Own),
    on: {
      observed: (step, { data }) => observed(step as Own, data),
      "effect.settled"(step, { data: { name, input, output } }) {
        if (name === "study") studied(step as Own, input as StudyOrder, output as Findings | undefined);
      },
      rollBack: (step, { data }) => rollBack(step as Own, data.method, data.to),
    },
    views: {
      "*": ({ data: { versions, current } }) => ({ versions, current }),
      operator: ({ data: { current } }) => ({ current }),
    },
  }) as SessionDefinition;
}
