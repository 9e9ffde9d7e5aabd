/** Skills, lessons, compaction, proposals and evals. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { defineAgent, type Lessons, lessonsOf, loadSkill, runEval, runRecords } from "../../dist/index.js";
import { run } from "./calls.ts";
import { many, prose, words } from "./inputs.ts";
import { model } from "./model.ts";
import { type Paths, path } from "./path.ts";
import { as, fresh, pathOf, say, until, type World } from "./world.ts";

const brief = { agent: "brief", session: "long" };
const lessons = (w: World): Lessons => lessonsOf(w.runtime, as("user"), "pupil");
const skillFolders = (w: World): string[] => many(w.n / 10, (at) => join(w.folder, "skills", `${at}`));

async function learn(w: World): Promise<void> {
  for (let known = (await lessons(w).list()).length; known < w.n; known++) await lessons(w).add(words(15));
}

export const context: Paths = {
  "Reading n/10 skills": {
    grows: true,
    library: async (w) => skillFolders(w).map((folder) => loadSkill(folder)),
    CLI: (w) => w.cli("user", "skill", ...skillFolders(w)),
    shows: '"name":"skill-',
    times: (n) => n / 10,
  },
  "A run that loads one of them": run("skilled", () => "do load_skill 1", { shows: '"state":"succeeded"' }),
  "A lesson, beside n others": path({
    fill: learn,
    given: () => `Keep ${words(15)}`,
    library: (w, text) => lessons(w).add(text),
    HTTP: (w, text) => w.http("user", "POST /agents/pupil/lessons", { text }),
    CLI: (w, text) => w.cli("user", "lessons", "pupil", "--text", text),
    shows: "Keep ",
  }),
  "A page of n lessons": {
    fill: learn,
    HTTP: (w) => w.http("user", "GET /agents/pupil/lessons"),
    CLI: (w) => w.cli("user", "lessons", "pupil"),
    shows: '"revision"',
    times: () => 100,
  },
  "A turn that recalls from them": run("pupil", () => words(20), {
    fill: learn,
    finish: (w) => runRecords(w.runtime, as("operator"), "pupil", { limit: 1 }),
    shows: '"revision"',
  }),
  "Ten turns with compaction, after n": {
    async fill(w) {
      for (let turn = 0; turn < w.n; turn++) await w.ask(brief, prose(2), 0);
    },
    async library(w) {
      for (let turn = 0; turn < 10; turn++) await w.ask(brief, prose(2), 0);
    },
    async HTTP(w) {
      for (let turn = 0; turn < 10; turn++)
        await w.http("user", `POST ${pathOf(brief)}/events?wait=settled&limit=0`, say(prose(2)));
    },
    finish: (w) => w.runtime.view(as("user"), brief, { limit: 1 }),
    shows: "Done.",
  },
  "A proposal from five runs of n/50 calls": path({
    grows: true,
    // Proposals are kept by tenant.
    given: () => randomUUID(),
    async library(w, tenant) {
      const script = say(`do load_skill 1${", look 1".repeat(w.n / 50)}`);
      for (let runs = 0; runs < 5; runs++) await w.runtime.ask({ ...as("user"), tenant }, fresh("improving"), script);
      return until(async () => (await w.runtime.list({ ...as("staff"), tenant }, "inbox")).entries[0]);
    },
    shows: "a workflow",
  }),
  "An eval of n/50 cases": {
    grows: true,
    library(w) {
      const agent = defineAgent({ name: "tried", lessons: true, model, instructions: "Work." });
      const cases = many(w.n / 50, (at) => ({
        name: `${at}`,
        message: words(20),
        check: ({ text = "" }) => text === "Done.",
      }));
      return runEval({ variants: { without: { agent }, with: { agent, lessons: [words(15)] } }, cases, repeats: 1 });
    },
    shows: '"means":[1,1]',
  },
};
