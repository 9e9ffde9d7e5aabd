import { z } from "zod";
import type { Extension } from "../../agent/engine.ts";
import { command } from "../../http/command.ts";
import { route } from "../../http/route.ts";
import { table } from "../../http/terminal.ts";
import {
  type BulkReport,
  cancelRuns,
  resumeRuns,
  type StalledGroup,
  stalledFilter,
  stalledRuns,
} from "./stalled-runs.ts";

const PATH = "/v1/stalled-runs";
const FILTERS = {
  "--cause <cause>": "Such as outage, rate_limit, key or quota.",
  "--model <name>": "Only runs on this model.",
  "--agent <name>": "Only this agent's runs.",
  "--state <state>": "waiting or failed.",
} as const;
const ACTIONS = [
  {
    verb: "resume",
    done: "Resumed",
    act: resumeRuns,
    summary: "Resume failed runs, and have waiting ones try at once.",
  },
  { verb: "cancel", done: "Cancelled", act: cancelRuns, summary: "Cancel runs that wait for a model or have failed." },
];

const stalledGroup = z.object({
  state: z.enum(["waiting", "failed"]),
  cause: z.string(),
  agent: z.string(),
  model: z.string().optional(),
  runs: z.int(),
  since: z.number(),
  message: z.string().optional(),
});

/** Lets operators count, resume and cancel stalled runs by cause. */
export const stalledRunsExtension: Extension = {
  name: "troupe.stalled-runs",
  routes: [
    route({
      method: "GET",
      path: PATH,
      summary: "Count the runs that wait for a model or have failed, by cause.",
      access: ["operator"],
      query: stalledFilter,
      response: z.object({ groups: z.array(stalledGroup) }),
      handle: async ({ runtime, caller, query }) => ({ groups: await stalledRuns(runtime, caller, query) }),
    }),
    ...ACTIONS.map(({ verb, act, summary }) =>
      route({
        method: "POST",
        path: `${PATH}/${verb}`,
        summary,
        access: ["operator"],
        body: stalledFilter,
        response: z.object({ changed: z.int(), skipped: z.int() }),
        handle: ({ runtime, caller, body }) => act(runtime, caller, body),
      }),
    ),
  ],
  commands: [
    command({
      usage: "stalled list",
      summary: "Count the runs that wait for a model or have failed, by cause.",
      options: FILTERS,
      role: "operator",
      async run({ options: { cause, model, agent, state }, print, connect }) {
        const query = { cause, model, agent, state };
        const { groups } = await (await connect()).request<{ groups: StalledGroup[] }>("GET", PATH, { query });
        const rows = groups.map((group) => [
          `${group.runs}`,
          group.state,
          group.cause,
          group.agent,
          group.message ?? "",
        ]);
        print({ groups }, rows.length > 0 ? table(rows) : "No run is stalled.");
      },
    }),
    ...ACTIONS.map(({ verb, done, summary }) =>
      command({
        usage: `stalled ${verb}`,
        summary,
        options: FILTERS,
        role: "operator",
        async run({ options: { cause, model, agent, state }, print, connect }) {
          const body = { cause, model, agent, state };
          const report = await (await connect()).request<BulkReport>("POST", `${PATH}/${verb}`, { body });
          print(report, `${done} ${report.changed}. Skipped ${report.skipped} that had moved on.`);
        },
      }),
    ),
  ],
};
