import { z } from "zod";
import { rolesOf } from "../../agent/agent-config.ts";
import {
  type Caller,
  defineItem,
  type ListOptions,
  Problem,
  type Receipt,
  type Runtime,
  type SessionRef,
  shortDigest,
  systemCaller,
} from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import type { MessageKind } from "../../agent/message.ts";
import { type runItem, runsList } from "../../agent/run.ts";
import { agentNamed } from "../capabilities/api.ts";

export const ratingData = z.object({
  /** The id of one of the agent's messages. The rating counts for the run that wrote it. */
  message: z.string(),
  score: z.number().min(-1).max(1),
});

export type RunRecord = Omit<(typeof runItem)["types"]["data"], "agent"> & {
  readonly session: string;
  /** The mean of people's latest scores for it, from -1 to 1. */
  readonly feedback?: number;
};

const ratingsList = (agent: string, session: string, run: string): string =>
  `ratings:${agent}:${shortDigest(session, 24)}:${run}`;

const rating = defineItem({
  kind: "rating",
  data: z.object({ list: z.string(), run: z.string(), by: z.string(), score: z.number() }),
  views: { operator: ({ data: { list, ...shown } }) => shown },
  index: ({ id, data: { list, by, score } }) => [
    { list, audience: [], order: id.slice(1).padStart(12, "0"), summary: { by, score } },
  ],
});

export const ratingsFeature: Feature = {
  name: "ratings",
  items: [rating],
  events: { runRated: { from: [], data: ratingData } },
  on: {
    runRated(step, { data, sender }) {
      const { message, score } = data as z.output<typeof ratingData>;
      const found = step.item({ kind: "message" } as MessageKind, message);
      const run = found?.data.role === "assistant" ? found.run : undefined;
      if (run === undefined) return step.refuse("That is not one of the agent's messages.", "not_found");
      const list = ratingsList(step.address.agent, step.address.session, run);
      step.add(rating.create({ list, run, by: sender?.sub ?? "", score }));
    },
  },
};

/** Records what a person who chats in the session thought of a run. */
export async function rateRun(
  runtime: Runtime,
  caller: Caller,
  of: SessionRef,
  data: z.input<typeof ratingData>,
): Promise<Receipt> {
  const { chat } = rolesOf(agentNamed(runtime, of.agent).config);
  const { roles } = await runtime.view(caller, of, { limit: 0 });
  if (!roles.some((role) => chat.includes(role))) throw new Problem("forbidden", "Only those who chat can rate a run.");
  return runtime.send(systemCaller(caller.tenant, caller.sub), of, { type: "runRated", data });
}

/** An agent's runs, newest first, for operators. They hold figures and ids, and no content. */
export async function runRecords(
  runtime: Runtime,
  caller: Caller,
  agent: string,
  options: ListOptions = {},
): Promise<{ runs: RunRecord[]; next?: string }> {
  agentNamed(runtime, agent);
  const { entries, next } = await runtime.list(caller, runsList(agent), options);
  const runs = entries.map(async ({ session, summary }): Promise<RunRecord> => {
    const record = summary as RunRecord;
    const ratings = await runtime.list(systemCaller(caller.tenant), ratingsList(agent, session, record.run));
    const latest = new Map(
      ratings.entries
        .map((entry) => entry.summary as { by: string; score: number })
        .map(({ by, score }) => [by, score]),
    );
    const total = [...latest.values()].reduce((sum, score) => sum + score, 0);
    return { ...record, session, feedback: latest.size > 0 ? total / latest.size : undefined };
  });
  return { runs: await Promise.all(runs), next };
}
