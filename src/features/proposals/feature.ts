import { z } from "zod";
import { type LooseAgentConfig, rolesOf } from "../../agent/agent-config.ts";
import { Delegation } from "../../agent/delegation/delegation.ts";
import {
  adminService,
  checkOptions,
  DefinitionError,
  type EffectContext,
  optionsOf,
  shortDigest,
} from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import type { ModelTool } from "../../agent/models/model.ts";
import { type Tool, ToolError, tool } from "../../agent/tool.ts";
import { capabilitiesOfCall, isWithheld } from "../capabilities/withheld.ts";
import { type SkillSource, skillsFollowedBy } from "../skills/feature.ts";
import { type Skill, skillOf } from "../skills/skill.ts";
import { allSteps } from "../workflows/description.ts";
import { progress } from "../workflows/progress.ts";
import type { WorkflowPlan } from "../workflows/workflow-config.ts";
import { dissolve, exceptionOf } from "./dissolve.ts";
import { type BuildWorkflow, Flows } from "./flows.ts";
import {
  defineMethods,
  type MethodsHost,
  methodsOf,
  NO_SKILL,
  observe,
  versionsOf,
  WINDOW,
} from "./methods-session.ts";
import { isWork, TraceReader } from "./trace-reader.ts";
import { currentOf, type Method, needsReview, type SkillForm, type Version } from "./version.ts";

export interface ProposalOptions<Role extends string = string> {
  /** The roles that see proposals, accept or reject them, and roll back. */
  readonly reviewers: readonly Role[];
  /** How many runs of a task there must be before a workflow is derived. The default is 18. */
  readonly afterRuns?: number;
  /** How many of a workflow's last ten runs must fail or be handed back. The default is 3 that fail, or 6 in all. */
  readonly afterExceptions?: number;
}

const OPTIONS = optionsOf<ProposalOptions>({ reviewers: true, afterRuns: true, afterExceptions: true });
const DEFAULT_RUNS = 18;
const [DEFAULT_FAILURES, DEFAULT_EXCEPTIONS] = [3, 6];

/** The accepted versions that the model was offered at its latest turn, by method. */
type Standing = Readonly<Record<string, { readonly version: number; readonly kind: string; readonly hides?: true }>>;

const standing = memory<Standing>("methods", {});
const runStart = memory("methodsFrom", 1);
/** How the current run has done its work so far: by the model's own calls, or through a learned workflow. */
const workedBy = memory<"calls" | "workflow" | undefined>("methodsWork", undefined);

const toolNameOf = (method: string): string => `run_${method.replace(/[^\w-]/g, "_")}`.slice(0, 64);

/** Tells an agent with `proposals` how a workflow of its code fares, whoever started the run. */
export function workflowRecord(workflow: string, agents: readonly string[]): Feature {
  return {
    name: "methodRecord",
    onRunEnd(step, _, { outcome }) {
      const exception = outcome === "cancelled" ? undefined : exceptionOf(progress.get(step).failure);
      if (exception) for (const agent of agents) observe(step, agent, { method: workflow, version: 0, ...exception });
    },
  };
}

/** Watches how skills and workflows fare, and puts the accepted versions in the place of the code's. */
export function proposalsOf(
  agent: LooseAgentConfig,
  options: ProposalOptions,
  skills: readonly Skill[],
  workflows: readonly WorkflowPlan[],
  build: BuildWorkflow,
): { feature: Feature; shelf: SkillSource } {
  checkProposals(agent, options);
  const { reviewers, afterRuns = DEFAULT_RUNS, afterExceptions } = options;
  const inCode = new Map<string, Method>([
    ...skills.map(({ name, version }): [string, Method] => [name, { name, kind: "skill", base: version }]),
    ...workflows.map(({ name, version = 1 }): [string, Method] => [
      name,
      { name, kind: "workflow", base: String(version) },
    ]),
  ]);
  if (inCode.size < skills.length + workflows.length)
    throw new DefinitionError(
      `Agent "${agent.name}" has \`proposals\`, so no skill and workflow of its may share a name.`,
    );

  const skillNamed = (wanted: string): Skill | undefined => skills.find(({ name }) => name === wanted);
  /** A task has no skill in the code, and has one only once its workflow has been dissolved. */
  const skillFor = (
    method: string,
    versions: readonly Version[],
  ): Pick<SkillForm, "description" | "body"> | undefined =>
    skillNamed(method) ??
    versions.flatMap((other) => (other.method === method && other.form.kind === "skill" ? other.form : [])).at(-1);
  const flows = new Flows(agent, build, (method, versions) => skillFor(method, versions)?.body);
  const traces = new TraceReader(agent.name);
  const methodOf = (name: string): Method | undefined =>
    inCode.get(name) ??
    (flows.tool(name) && !agent.tools?.[toolNameOf(name)] && name.length <= 60
      ? { name, kind: "task", base: "runs" }
      : undefined);

  const host: MethodsHost = {
    agent: agent.name,
    reviewers,
    afterRuns,
    afterFailures: afterExceptions ?? DEFAULT_FAILURES,
    afterExceptions: afterExceptions ?? DEFAULT_EXCEPTIONS,
    methodOf,
    async study({ method, places, fresh, pending }, { runtime, address: { tenant } }) {
      const { study } = await import("./study.ts");
      const stored = await versionsOf(runtime, tenant, agent.name);
      const read = await Promise.all(places.map((place) => traces.read(runtime, tenant, place)));
      const known = (list: typeof read) => list.filter((trace) => trace !== undefined);
      const skill =
        method === NO_SKILL
          ? undefined
          : { description: "", body: "", ...skillFor(method, stored.versions), name: method };
      const unlearned = (name: string): Method | undefined => {
        const found = methodOf(name);
        return found && currentOf(stored, found)?.form.kind !== "workflow" ? found : undefined;
      };
      const setting = { tools: flows.toolbox, afterRuns, judge: flows.judge.name, methodOf: unlearned };
      return study({ skill, traces: known(read), fresh: known(read.slice(-fresh)), pending }, setting);
    },
    dissolve(method, current, evidence) {
      const plan =
        current?.form.kind === "workflow" ? flows.planOf(current.form) : workflows.find(({ name }) => name === method);
      const called = (plan?.tools ? Object.keys(plan.tools) : []).filter((name) => flows.tool(name));
      const nameOf = (used: Tool): string | undefined =>
        [...Object.keys(agent.tools ?? {}), ...called].find(
          (name) => (agent.tools?.[name] ?? flows.tool(name)) === used,
        );
      return dissolve({ plan: plan as WorkflowPlan, evidence, skill: skillNamed(method), nameOf, inCode: !current });
    },
  };

  /** A workflow whose tool the app no longer has gives way to the code's skill. */
  async function accepted({ runtime, address: { tenant } }: EffectContext): Promise<Version[]> {
    const stored = await versionsOf(runtime, tenant, agent.name);
    const numbers = Object.values(stored.current);
    // Waking the session puts what release 0.1.0 accepted back in the reviewers' inbox.
    if (stored.versions.some((version) => needsReview(version) && numbers.includes(version.version)))
      await runtime.require(adminService).wake({ tenant, ...methodsOf(agent.name) });
    const methods = Object.keys(stored.current).flatMap((name) => methodOf(name) ?? []);
    const current = methods.flatMap((method) => currentOf(stored, method) ?? []);
    return current.filter((version) => toolsOf(version).every((name) => flows.tool(name)));
  }

  let delegation: Delegation;
  const starters = new Map<string, Tool>();
  function starterNamed(name: string): Tool | undefined {
    if (!name.startsWith("run_")) return undefined;
    const method = skills.find((skill) => toolNameOf(skill.name) === name)?.name ?? name.slice("run_".length);
    if (!methodOf(method) || methodOf(method)?.kind === "workflow") return undefined;
    const starter =
      starters.get(name) ??
      tool({
        description: method,
        input: z.strictObject({ request: z.string().default(""), fields: z.looseObject({}).default({}) }),
        apply(input, step, call) {
          const { version, kind } = standing.get(step)[method] ?? {};
          if (kind !== "workflow" || !version) throw new ToolError(`There is no tool "${name}".`);
          const child = { name: flows.nameOf({ method, version }), input: z.unknown() };
          return delegation.item(step, child, { ...input, session: step.input }, { ...call, name, inline: true });
        },
      });
    starters.set(name, starter);
    return starter;
  }

  const feature: Feature = {
    name: "methods",
    agents: [flows.judge],
    extensions: [
      {
        name: `methods:${agent.name}`,
        sessions: [defineMethods(host)],
        define: (address, runtime) => flows.define(address, runtime),
        erased: (address) => address.agent === agent.name && traces.forget(),
      },
    ],
    built(finished) {
      flows.attach(finished, feature);
      delegation = Delegation.of(finished.features);
    },
    findTool: starterNamed,
    async aroundTurn(turn, next) {
      const versions = (await accepted(turn.context)).filter((version) => isOnOffer(turn, version));
      if (versions.length === 0) return next(turn);
      const note: Standing = Object.fromEntries(
        versions.map(({ method, version, form }) => {
          const hides = form.kind === "skill" && methodOf(method)?.kind === "workflow" && !form.besideWorkflow;
          return [method, { version, kind: form.kind, hides: hides || undefined }];
        }),
      );
      turn.notes.methods = note;
      const added = versions.flatMap(({ method, form }): ModelTool[] =>
        form.kind === "workflow"
          ? [
              {
                name: toolNameOf(method),
                description: form.workflow.description ?? method,
                parameters: form.parameters,
              },
            ]
          : [],
      );
      return next({ ...turn, tools: [...turn.tools.filter(({ name }) => !note[name]?.hides), ...added] });
    },
    afterTurn(step, { toolCalls = [] }, note) {
      standing.set(step, (note as Standing | undefined) ?? {});
      if (toolCalls.some(({ name }) => starterNamed(name))) workedBy.set(step, "workflow");
      else if (!workedBy.get(step) && toolCalls.some(({ name }) => isWork(name))) workedBy.set(step, "calls");
    },
    gate: (step, { name }) =>
      standing.get(step)[name]?.hides ? { deny: `"${name}" is a skill now. Read it with load_skill.` } : undefined,
    onRunEnd(step, run, { outcome }) {
      const [from, now, worked] = [runStart.get(step), standing.get(step), workedBy.get(step)];
      if (outcome !== "failed") runStart.set(step, step.seq + 1);
      if (outcome !== "failed" && worked) workedBy.set(step, undefined);
      // A run that read a skill and then did nothing is evidence too: it may have refused.
      const [method = NO_SKILL, ...others] = skillsFollowedBy(step, run.id, worked === "calls");
      const learnable =
        method === NO_SKILL ? worked === "calls" : worked !== "workflow" && methodOf(method)?.kind !== "workflow";
      if ((outcome === "completed" || outcome === "declined") && learnable && others.length === 0) {
        const place = {
          session: step.address.session,
          run: run.id,
          from,
          to: step.seq,
          by: shortDigest(run.as.sub, 12),
          turns: run.turns,
        };
        observe(step, agent.name, { method, version: now[method]?.version ?? 0, place });
      }
      const used = Object.entries(now).map(([name, { version }]) => ({ name, version }));
      return used.length > 0 ? used : undefined;
    },
  };

  const shelf: SkillSource = async (context) => {
    const versions = await accepted(context);
    const learned = versions.flatMap(({ method: name, form }) =>
      form.kind === "skill" ? [skillOf({ ...form, name }, skillNamed(name)?.files ?? new Map())] : [],
    );
    return [...skills.filter(({ name }) => !versions.some(({ method }) => method === name)), ...learned];
  };
  return { feature, shelf };
}

function toolsOf({ form }: Version): string[] {
  return form.kind === "workflow"
    ? allSteps(form.workflow.steps).flatMap((step) => ("tool" in step ? step.tool : []))
    : [];
}

function isOnOffer(turn: Turn, version: Version): boolean {
  const needs = [`skill:${version.method}`, ...toolsOf(version).flatMap((name) => capabilitiesOfCall(name))];
  return (
    version.form.kind === "skill" || ![toolNameOf(version.method), ...needs].some((name) => isWithheld(turn, name))
  );
}

function checkProposals(agent: LooseAgentConfig, options: ProposalOptions): void {
  checkOptions(`Agent "${agent.name}": \`proposals\``, options, OPTIONS);
  const { reviewers, afterRuns = DEFAULT_RUNS, afterExceptions = DEFAULT_FAILURES } = options;
  const refuse = (why: string): never => {
    throw new DefinitionError(`Agent "${agent.name}": \`proposals\` needs ${why}`);
  };
  const { all } = rolesOf(agent);
  if (!Array.isArray(reviewers) || reviewers.length === 0 || reviewers.some((role) => !all.includes(role)))
    refuse(`\`reviewers\`, from among its roles (${all.join(", ")}).`);
  if (!Number.isInteger(afterRuns) || afterRuns < 3 || afterRuns > 50) refuse("an `afterRuns` from 3 to 50.");
  if (!Number.isInteger(afterExceptions) || afterExceptions < 1 || afterExceptions > WINDOW)
    refuse(`an \`afterExceptions\` from 1 to ${WINDOW}.`);
}
