/** The tool with which the model looks up completed actions, once there are more than its context can list. */
import { z } from "zod";
import type { Turn } from "../../agent/feature.ts";
import { SessionRecords } from "../../agent/session-records.ts";
import { tool } from "../../agent/tool.ts";
import { actionsOf, ledger, lineOf, readPage } from "./completed-actions.ts";

export const EARLIER_ACTIONS = "earlier_actions";
const MAX_MATCHES = 10;

export const earlierActions = tool({
  description: "Search the actions that you completed earlier in this conversation, newest first.",
  input: z.object({
    contains: z.string().default("").describe("Text to look for in the tool's name, the input and the outcome."),
    skip: z.number().int().min(0).default(0).describe("How many of the newest matches to pass over."),
  }),
  effect: "read",
  async run({ contains, skip }, { runtime, address }) {
    const records = await SessionRecords.open(runtime, address);
    const newest = await readPage(records, ledger.read(records.head.root.data)?.page);
    const end = skip + MAX_MATCHES;
    const matches: string[] = [];
    for await (const action of actionsOf(records, newest)) {
      const line = lineOf(action);
      if (line.toLowerCase().includes(contains.toLowerCase()) && matches.push(line) > end) break;
    }
    const more = matches.length > end ? [`There are more: skip ${end}.`] : [];
    return [...matches.slice(skip, end), ...more].join("\n") || "No earlier action matches.";
  },
});

export function offeringSearch(turn: Turn): Turn {
  if (turn.tools.some(({ name }) => name === EARLIER_ACTIONS)) return turn;
  const { description, parameters } = earlierActions;
  return { ...turn, tools: [...turn.tools, { name: EARLIER_ACTIONS, description, parameters }] };
}
