import { type Caller, describeIssues, Problem, type Runtime } from "../../agent/engine.ts";
import { agentNamed } from "../capabilities/api.ts";
import { isSubjectHeld } from "../legal-holds/coverage.ts";
import { type Lesson, type LessonScope, lessonText } from "./lesson.ts";
import { libraryService, type Owner } from "./library.ts";

/** What one agent has learned, as one person may see and change it. */
export interface Lessons {
  /** Their own, or the shared ones, latest first. Only reviewers see those that wait for review. */
  list(scope?: LessonScope): Promise<Lesson[]>;
  /** A repeat with the same `key` writes nothing. */
  add(text: string, options?: { key?: string }): Promise<Lesson>;
  /** Shared lessons are edited and removed by reviewers. */
  edit(id: string, text: string): Promise<Lesson>;
  remove(id: string): Promise<void>;
  /** Asks the reviewers to let the agent use one of their own for everyone. */
  share(id: string, options?: { key?: string }): Promise<Lesson>;
  /** Erases all of a person's lessons and their history. Only an operator can name somebody else. */
  erase(sub?: string): Promise<void>;
}

export function lessonsOf(runtime: Runtime, caller: Caller, agent: string): Lessons {
  const { roles } = agentNamed(runtime, agent);
  const library = runtime.use(libraryService(agent));
  if (!library) throw new Problem("not_found", `"${agent}" keeps no lessons. Give it the option \`lessons: true\`.`);
  const { tenant, sub } = caller;
  const { reviewers = [] } = library.options;
  const holds = (wanted: readonly string[]): boolean =>
    caller.system || wanted.some((role) => caller.roles.includes(role));
  const allow = (wanted: readonly string[], what: string): void => {
    if (!holds(wanted)) throw new Problem("forbidden", `None of your roles may ${what}.`);
  };
  const shared: Owner = { tenant, sub: undefined };
  const own = (): Owner => {
    allow([...roles.keys()], "use this agent");
    return { tenant, sub };
  };
  const ownerOf = (id: string): Owner => {
    if (!id.startsWith("s")) return own();
    allow(reviewers, "change a shared lesson");
    return shared;
  };
  return {
    async list(scope = "person") {
      const mine = own();
      if (scope === "person") return library.list(mine);
      const all = await library.list(shared);
      if (holds(reviewers)) return all;
      // Who taught it, and where, is not for everyone.
      const anonymous = (lesson: Lesson): Lesson => ({ ...lesson, source: { by: "" }, latest: undefined });
      return all.filter(({ status }) => status === "active").map(anonymous);
    },
    add: async (text, { key } = {}) => library.learn(own(), checked(text), { by: sub }, undefined, key),
    edit: async (id, text) => library.edit(ownerOf(id), id, checked(text), sub),
    remove: async (id) => library.remove(ownerOf(id), id, sub),
    async share(id, { key } = {}) {
      if (reviewers.length === 0) throw new Problem("not_possible", `"${agent}" has no reviewers for its lessons.`);
      const { text, source } = await library.find(own(), id);
      return { ...(await library.learn(shared, text, source, undefined, key)), source, latest: undefined };
    },
    async erase(person = sub) {
      if (person !== sub) allow(["operator"], "erase another person's lessons");
      if (await isSubjectHeld(runtime, tenant, person))
        throw new Problem("not_possible", "These lessons have to be kept for now.");
      await library.erase({ tenant, sub: person });
    },
  };
}

function checked(text: string): string {
  const parsed = lessonText.safeParse(text);
  if (!parsed.success) throw new Problem("invalid_request", `The lesson is not valid: ${describeIssues(parsed.error)}`);
  return parsed.data;
}
