import { z } from "zod";
import { type LooseAgentConfig, rolesOf } from "../../agent/agent-config.ts";
import type { Delegation } from "../../agent/delegation/delegation.ts";
import type { DelegationData } from "../../agent/delegation/delegation-item.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import type { ModelTool } from "../../agent/models/model.ts";
import { memory } from "../../agent/run.ts";
import { type Tool, ToolError, tool } from "../../agent/tool.ts";
import { DefinitionError, type EffectContext, type Step, systemCaller } from "../../engine.ts";
import { capabilitiesOfCall, isWithheld } from "../capabilities/withheld.ts";
import { type SkillShelf, skillsLoadedBy } from "../skills/feature.ts";
import { type Skill, skillOf } from "../skills/skill.ts";
import type { WorkflowPlan } from "../workflows/workflow-config.ts";
import { backToSkill, skillFromCode } from "./dissolve.ts";
import { type BuildWorkflow, Flows } from "./flows.ts";
import { defineMethods, methodsOf, type Observation, versionsOf, WINDOW } from "./methods-session.ts";
import { currentOf, type Method, type Version } from "./version.ts";

export interface ProposalOptions<Role extends string = string> {
  /** The roles that see proposals, accept or reject them, and roll back. */
  readonly reviewers: readonly Role[];
  /** How many of a skill's successful runs in a row must take the same steps. The default is 5. */
  readonly afterRuns?: number;
  /** How many of a workflow's last ten runs must fail. The default is 3. */
  readonly afterExceptions?: number;
}

/** The accepted versions that the model was offered at its latest turn, by method. */
type Standing = Readonly<Record<string, { readonly version: number; readonly kind: string; readonly hides?: true }>>;

const standing = memory<Standing>("methods", {});
const runStart = memory("methodsFrom", 1);
/** A person's decision is no fault of the workflow's. */
const DECIDED = /^The step "[^"]*" ended as (rejected|expired|invalidated|cancelled)\./;

const toolNameOf = (skill: string): string => `run_${skill.replace(/[^\w-]/g, "_")}`.slice(0, 64);

/** Watches how skills and workflows fare, and puts the accepted versions in the place of the code's. */
export function proposalsOf(
  agent: LooseAgentConfig,
  { reviewers, afterRuns = 5, afterExceptions = 3 }: ProposalOptions,
  skills: readonly Skill[],
  workflows: readonly WorkflowPlan[],
  build: BuildWorkflow,
): { feature: Feature; shelf: SkillShelf } {
  checkOptions(agent, { reviewers, afterRuns, afterExceptions });
  const methods = new Map<string, Method>([
    ...skills.map(({ name, version }): [string, Method] => [name, { name, kind: "skill", base: version }]),
    ...workflows.map(({ name, version = 1 }): [string, Method] => [
      name,
      { name, kind: "workflow", base: String(version) },
    ]),
  ]);
  if (methods.size < skills.length + workflows.length)
    throw new DefinitionError(
      `Agent "${agent.name}" has \`proposals\`, so no skill and workflow of its may share a name.`,
    );
  const flows = new Flows(agent, build);
  const skillNamed = (wanted: string): Skill | undefined => skills.find(({ name }) => name === wanted);
  let delegation: Delegation;

  const session = defineMethods({
    agent: agent.name,
    reviewers,
    afterRuns,
    afterExceptions,
    methods,
    crystallise: async (method, places, context) =>
      skillNamed(method) && flows.crystallise(skillNamed(method) as Skill, places, context),
    dissolve(method, exceptions) {
      const skill = skillNamed(method);
      const plan = workflows.find(({ name }) => name === method) as WorkflowPlan;
      return skill ? backToSkill(skill, exceptions) : skillFromCode(plan, agent.tools ?? {}, exceptions);
    },
  });

  /** A workflow whose tool the app no longer has gives way to the code's skill. */
  async function accepted({ runtime, address }: EffectContext): Promise<Version[]> {
    const stored = await versionsOf(runtime, address.tenant, agent.name);
    const current = [...methods.values()].flatMap((method) => currentOf(stored, method) ?? []);
    return current.filter((version) => toolsOf(version).every((name) => flows.tool(name)));
  }

  const starters = new Map<string, Tool>(
    skills.map(({ name: method }) => [
      toolNameOf(method),
      tool({
        description: method,
        input: z.object({ request: z.string().default(""), fields: z.looseObject({}).default({}) }),
        apply(input, step, call) {
          const { version, kind } = standing.get(step)[method] ?? {};
          if (kind !== "workflow" || !version) throw new ToolError(`There is no tool "${toolNameOf(method)}".`);
          const child = { name: flows.nameOf({ method, version }), input: z.unknown() };
          return delegation.item(step, child, { ...input, session: step.input }, { ...call, name: toolNameOf(method) });
        },
      }),
    ]),
  );

  const observe = (step: Step, data: Observation): unknown =>
    step.send(methodsOf(agent.name), { type: "observed", data }, { as: systemCaller(step.address.tenant) });

  const feature: Feature = {
    name: "methods",
    agents: [flows.judge],
    extensions: [
      {
        name: `troupe.methods:${agent.name}`,
        sessions: [session],
        define: (address, runtime) => flows.define(address, runtime),
      },
    ],
    built(finished) {
      flows.attach(finished);
      ({ delegation } = finished.features.find(({ name }) => name === "delegation") as Feature & {
        delegation: Delegation;
      });
    },
    findTool: (name) => starters.get(name),
    async aroundTurn(turn, next) {
      const versions = (await accepted(turn.context)).filter((version) => isOnOffer(turn, version));
      if (versions.length === 0) return next(turn);
      const note: Standing = Object.fromEntries(
        versions.map(({ method, version, form }) => {
          const hides = form.kind === "skill" && !skillNamed(method) && !form.besideWorkflow;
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
    afterTurn: (step, _, note) => standing.set(step, (note as Standing | undefined) ?? {}),
    gate: (step, { name }) =>
      standing.get(step)[name]?.hides ? { deny: `"${name}" is a skill now. Read it with load_skill.` } : undefined,
    onItems(step, changes) {
      for (const { item, before } of changes) {
        if (item.kind !== "delegation" || item.open || !before?.open) continue;
        const { child, step: failedAt, text = "" } = item.data as DelegationData;
        const version = flows.versionIn(child.agent) ?? 0;
        const method = [...methods.values()].find(({ name, kind }) =>
          kind === "workflow" ? name === child.agent : flows.nameOf({ method: name, version }) === child.agent,
        )?.name;
        const exception = item.state === "failed" && !DECIDED.test(text) ? failedAt : undefined;
        if (method && (item.state === "succeeded" || exception)) observe(step, { method, version, exception });
      }
    },
    onRunEnd(step, run, { outcome }) {
      const [from, now] = [runStart.get(step), standing.get(step)];
      if (outcome !== "failed") runStart.set(step, step.seq + 1);
      const [method, ...others] = skillsLoadedBy(step, run.id);
      if (outcome === "completed" && method && others.length === 0 && skillNamed(method)) {
        const place = { session: step.address.session, run: run.id, from, to: step.seq, by: run.as.sub };
        observe(step, { method, version: now[method]?.version ?? 0, place });
      }
      const used = Object.entries(now).map(([name, { version }]) => ({ name, version }));
      return used.length > 0 ? used : undefined;
    },
  };

  const shelf: SkillShelf = async (context) => {
    const versions = await accepted(context);
    const learned = versions.flatMap(({ method: name, form }) =>
      form.kind === "skill" ? [skillOf({ ...form, name }, skillNamed(name)?.files ?? new Map())] : [],
    );
    return [...skills.filter(({ name }) => !versions.some(({ method }) => method === name)), ...learned];
  };
  return { feature, shelf };
}

function toolsOf({ form }: Version): string[] {
  return form.kind === "workflow" ? form.workflow.steps.flatMap((step) => ("tool" in step ? step.tool : [])) : [];
}

function isOnOffer(turn: Turn, version: Version): boolean {
  const needs = [`skill:${version.method}`, ...toolsOf(version).flatMap((name) => capabilitiesOfCall(name))];
  return (
    version.form.kind === "skill" || ![toolNameOf(version.method), ...needs].some((name) => isWithheld(turn, name))
  );
}

function checkOptions(
  agent: LooseAgentConfig,
  { reviewers, afterRuns, afterExceptions }: Required<ProposalOptions>,
): void {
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
