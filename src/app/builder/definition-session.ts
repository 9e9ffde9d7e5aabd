/** One definition is one session. Its items are the published versions, and its journal says who did what. */

import { z } from "zod";
import { defineItem, defineSession, type Step, systemCaller } from "../../agent/engine.ts";
import { SCHEDULE, type ScheduleTerms } from "../../triggers/schedule-state.ts";
import { scheduleId } from "../../triggers/schedules.ts";
import { type ScheduleOptions, schedule } from "../../triggers/trigger.ts";
import type { AgentDocument } from "./document.ts";
import { draftRecord, draftsIn, editBase, MAX_DRAFTS } from "./drafts.ts";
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
  /** The position at which a draft that can be tried was last saved. */
  draft: z.number().optional(),
  drafts: z.array(draftRecord).optional(),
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
    saved: { from: [], data: editBase.extend({ document, unfinished: z.boolean().optional() }) },
    discarded: { from: [] },
    published: { from: [], data: editBase.extend({ document, note: z.string().optional() }) },
    rolledBack: { from: [], data: z.object({ document, version: z.number() }) },
    exported: { from: [], data: z.object({ version: z.number() }) },
  },
  onStart: (step) => step.setState({ since: step.now }),
  on: {
    saved(step, { data: { document, unfinished, basedOn, basedOnLive }, sender }) {
      const { seq, now: at, state } = step;
      const others = draftsIn(state).filter(({ by }) => by !== sender.sub);
      if (others.length >= MAX_DRAFTS) step.refuse(`${MAX_DRAFTS} people already have a draft of it.`, "too_large");
      const drafts = [...others, { by: sender.sub, seq, at, basedOn, basedOnLive }];
      step.setState({ drafts, hasDraft: true, by: sender.sub, at });
      if (unfinished) return;
      step.setState({ draft: seq, description: state.live === undefined ? document.description : state.description });
      step.reply({ draft: seq });
    },
    discarded: (step, { sender }) => dropDraft(step, sender.sub),
    published(step, { data: { document, note, basedOn, basedOnLive }, sender }) {
      const { latest, live = 0, by } = step.state;
      if ((basedOn ?? latest) !== latest || (basedOnLive ?? live) !== live)
        step.refuse(`It has changed since your edit began: version ${live} is now live. ${by} changed it last.`);
      step.add(versionItem.create({ document, note }));
      step.setState({ latest: latest + 1 });
      dropDraft(step, sender.sub);
      goLive(step, latest + 1, document, sender.sub);
    },
    rolledBack: (step, { data, sender }) => goLive(step, data.version, data.document, sender.sub),
  },
  views: { operator: ({ data }) => summaryOf(data) },
  index: ({ data }) => [{ list: DEFINITIONS, audience: [], summary: summaryOf(data) }],
});

function dropDraft(step: Step<DefinitionState, { salt: string }, object>, sub: string): void {
  const drafts = draftsIn(step.state).filter(({ by }) => by !== sub);
  step.setState({ drafts, hasDraft: drafts.length > 0 });
}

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
