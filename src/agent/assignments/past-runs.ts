/** What a trigger's runs leave for its later ones to read. */

import { z } from "zod";
import { adminService, defineItem, systemCaller, writeJson } from "../engine.ts";
import type { Run, RunEnd } from "../run.ts";
import { type Tool, ToolError, tool } from "../tool.ts";
import { post } from "./assignment.ts";

const KEPT_CHARACTERS = 2_000;

export function summaryOf({ trigger, startedAt }: Run, { outcome, text, result }: RunEnd): Record<string, unknown> {
  const said = result === undefined ? text : writeJson(result);
  const { scheduledFor } = trigger;
  return { scheduledFor, startedAt: new Date(startedAt).toISOString(), outcome, said: said?.slice(0, KEPT_CHARACTERS) };
}

/** It lives in the run's own session, so erasing that takes it off the list. */
export const pastRun = defineItem({
  kind: "pastRun",
  data: z.object({ list: z.string(), summary: z.record(z.string(), z.unknown()) }),
  index: ({ data: { list, summary } }) => [{ list, audience: [], summary }],
});

export const pastRunsTool: Tool = tool({
  description: "Read how the earlier runs of this trigger ended and what they said, newest first.",
  input: z.object({ limit: z.number().int().min(1).max(20).default(5) }),
  effect: "read",
  async run({ limit }, { runtime, address }) {
    const state = (await runtime.require(adminService).peek(address))?.state;
    const list = state === undefined ? undefined : post.read(state)?.history;
    if (list === undefined) throw new ToolError("This run has no earlier ones.");
    const { entries } = await runtime.list(systemCaller(address.tenant), list, { limit });
    return entries.map(({ summary }) => summary);
  },
});
