/** One definition is one session. Its items are the published versions, and its journal says who did what. */
import { z } from "zod";
import { defineItem, defineSession, type Step, systemCaller } from "../../engine.ts";
import { SCHEDULE, type ScheduleTerms } from "../../triggers/schedule-state.ts";
import { scheduleId } from "../../triggers/schedules.ts";
import { type ScheduleOptions, schedule } from "../../triggers/trigger.ts";
import type { AgentDocument } from "./document.ts";
import type { DefinitionSummary } from "./shapes.ts";

export const DEFINITIONS = "_definitions";

const document = z.custom<AgentDocument>();

/** Version `n` is the item `i{n}`. */
export const versionItem = defineItem({
  kind: "version",
  data: z.object({ document, note: z.string().optional() }),
});

const state = z.object({
  live: z.number().optional(),
  latest: z.number().default(0),
  /** The position at which a draft was last saved, and whether a publish has come since. */
  draft: z.number().optional(),
  hasDraft: z.boolean().default(false),
  description: z.string().optional(),
  schedules: z.array(z.string()).default([]),
  /** Tells this definition from an erased one of the same name. */
  since: z.number().default(0),
  by: z.string().default(""),
  at: z.number().default(0),
});

export type DefinitionState = z.output<typeof state>;

export function summaryOf({
  description,
  live,
  latest,
  hasDraft,
  by,
  at,
}: DefinitionState): Omit<DefinitionSummary, "name"> {
  return { description, live, latest, hasDraft, by, at };
}

/** No role can send its events: they come through the builder's routes, which check the document first. */
export const definitionSession = defineSession({
  name: DEFINITIONS,
  description: "An agent that was made in the builder.",
  roles: {},
  // Random, so that nobody can take the id of a session that a schedule is yet to start.
  input: z.object({ salt: z.string() }),
  state,
  items: [versionItem],
  events: {
    saved: { from: [], data: z.object({ document }) },
    published: { from: [], data: z.object({ document, note: z.string().optional(), basedOn: z.number().optional() }) },
    rolledBack: { from: [], data: z.object({ document, version: z.number() }) },
    exported: { from: [], data: z.object({ version: z.number() }) },
  },
  onStart: (step) => step.setState({ since: step.now }),
  on: {
    saved(step, { data, sender }) {
      const description = step.state.live === undefined ? data.document.description : step.state.description;
      step.setState({ draft: step.seq, hasDraft: true, description, by: sender.sub, at: step.now });
    },
    published(step, { data: { document, note, basedOn }, sender }) {
      const { latest, by } = step.state;
      if (basedOn !== undefined && basedOn !== latest)
        step.refuse(`It is now at version ${latest}, last changed by ${by}. Load it again before you publish.`);
      step.add(versionItem.create({ document, note }));
      step.setState({ latest: latest + 1, hasDraft: false });
      goLive(step, latest + 1, document, sender.sub);
    },
    rolledBack: (step, { data, sender }) => goLive(step, data.version, data.document, sender.sub),
  },
  views: { operator: ({ data }) => summaryOf(data) },
  index: ({ data }) => [{ list: DEFINITIONS, audience: [], summary: summaryOf(data) }],
});

/** Schedules change through the outbox, so no crash can leave them out of step with the live version. */
function goLive(
  step: Step<DefinitionState, { salt: string }, object>,
  version: number,
  document: AgentDocument,
  by: string,
): void {
  const { session: agent, tenant } = step.address;
  const as = systemCaller(tenant);
  const to = (name: string): { agent: string; session: string } => ({
    agent: SCHEDULE,
    session: scheduleId(agent, name),
  });
  const schedules = Object.entries(document.triggers ?? {}).filter(([, { type }]) => type === "schedule");
  const names = schedules.map(([name]) => name);
  for (const name of step.state.schedules) if (!names.includes(name)) step.send(to(name), { type: "retire" }, { as });
  for (const [name, trigger] of schedules) {
    const { timing, instruction, missed, overlap } = schedule(trigger as ScheduleOptions);
    // Terms from a lower version are ignored, and a rollback must count too, so all carry the same.
    const data: ScheduleTerms = { agent, name, timing, instruction, missed, overlap, declaredIn: 1 };
    step.send(to(name), { type: "define", data }, { as, start: { input: step.input } });
  }
  step.setState({ live: version, description: document.description, schedules: names, by, at: step.now });
  step.reply({ version });
}
