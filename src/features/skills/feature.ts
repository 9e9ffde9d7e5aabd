import { DefinitionError, type Step } from "../../agent/engine.ts";
import type { Feature, Turn } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { contextStart, currentRun } from "../../agent/run.ts";
import { type ToolContext, ToolError } from "../../agent/tool.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";
import { isWithheld } from "../capabilities/withheld.ts";
import { loadSkill, type Skill } from "./skill.ts";
import { skillTools } from "./tools.ts";

export interface SkillUse {
  readonly name: string;
  readonly version: string;
}

interface Loaded extends SkillUse {
  /** The position at which the model asked for it, and the run. */
  readonly since: number;
  readonly run: string | undefined;
}

/** Gives the skills that stand for a tenant just now, where they can differ from the code's. */
export type SkillSource = (context: Turn["context"]) => Promise<readonly Skill[]>;

const loadedSkills = memory<readonly Loaded[]>("skills", []);
const loadedFolders = new WeakMap<object, readonly Skill[]>();

/** An agent is assembled alone and again with its app, and reads its folders once. */
export function loadSkills(agent: string, folders: readonly (string | URL)[]): readonly Skill[] {
  if (!Array.isArray(folders)) throw new DefinitionError(`Agent "${agent}" needs \`skills\` to be a list of folders.`);
  const skills = loadedFolders.get(folders) ?? folders.map(loadSkill);
  const twin = skills.find(({ name }, at) => skills.findIndex((other) => other.name === name) !== at);
  if (twin) throw new DefinitionError(`Agent "${agent}" has two skills named "${twin.name}".`);
  loadedFolders.set(folders, skills);
  return skills;
}

/** The skills that this run loaded, and those from earlier runs that the model still has before it. */
function skillsInUse(step: Step, run: string | undefined): SkillUse[] {
  const from = contextStart(step);
  return loadedSkills
    .get(step)
    .filter((skill) => skill.run === run || skill.since >= from)
    .map(({ name, version }) => ({ name, version }));
}

/** The skills that a run loaded. With `inherits`, one that loaded none follows those that the model still has before it. */
export function skillsFollowedBy(step: Step, run: string, inherits: boolean): string[] {
  const loaded = loadedSkills.get(step).filter((skill) => skill.run === run);
  return (loaded.length === 0 && inherits ? skillsInUse(step, run) : loaded).map(({ name }) => name);
}

export function skillsFeature(
  own: readonly Skill[],
  pageChars: number,
  source: SkillSource = async () => own,
): Feature {
  const chosen = new WeakMap<ToolContext["signal"], Skill>();
  const tools = skillTools((_, { signal }) => chosen.get(signal) as Skill, pageChars);
  return {
    name: "skills",
    tools,
    beforeTurn(step) {
      const used = skillsInUse(step, currentRun(step)?.id);
      return used.length > 0 ? used : undefined;
    },
    async aroundTurn(turn, next) {
      const skills = (await source(turn.context)).filter(({ name }) => !isWithheld(turn, `skill:${name}`));
      const used = turn.carried.skills as SkillUse[] | undefined;
      if (used) turn.notes.skills = used;
      const hasFiles = skills.some(({ name, files }) => files.size > 0 && used?.some((use) => use.name === name));
      const offered = turn.tools.filter(
        ({ name }) => !Object.hasOwn(tools, name) || (name === "load_skill" ? skills.length > 0 : hasFiles),
      );
      if (!offered.some(({ name }) => name === "load_skill")) return next({ ...turn, tools: offered });
      const catalog = skills.map(({ name, description }) => `- ${name}: ${description.replace(/\s+/g, " ")}`);
      const instructions = `${turn.instructions}\n\nYou have these skills. When one fits the task, read it with load_skill first.\n${catalog.join("\n")}`;
      return next({ ...turn, instructions, tools: offered });
    },
    async aroundTool(call, next) {
      if (!Object.hasOwn(tools, call.name)) return next(call);
      const wanted = (call.input as { skill: string }).skill;
      const skill = (await source(call.context)).find(({ name }) => name === wanted);
      if (!skill) throw new ToolError(`There is no skill "${wanted}".`);
      chosen.set(call.context.signal, skill);
      call.notes.skills = { name: skill.name, version: skill.version } satisfies SkillUse;
      return next(call);
    },
    onItems(step, changes) {
      for (const { item, before } of changes) {
        if (item.kind !== "toolCall" || item.state !== "succeeded" || before?.state === "succeeded") continue;
        const { notes, since } = item.data as ToolCallData;
        const use = notes?.skills as SkillUse | undefined;
        if (!use) continue;
        const others = loadedSkills.get(step).filter(({ name }) => name !== use.name);
        loadedSkills.set(step, [...others, { ...use, since, run: item.run }]);
      }
    },
    onRunEnd(step, run) {
      const used = skillsInUse(step, run.id);
      return used.length > 0 ? used : undefined;
    },
  };
}
