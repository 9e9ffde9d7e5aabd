import { type CliCommand, command, jsonArgument } from "../http/command.ts";
import { path } from "../http/path.ts";
import { table } from "../http/terminal.ts";
import type { ScheduleDetails, ScheduleSummary } from "./schedules.ts";

const PAGING = { "--cursor <cursor>": "Go on from an earlier page." } as const;

function timingOf(schedule: ScheduleSummary): string {
  if ("cron" in schedule) return `${schedule.cron} (${schedule.timeZone})`;
  return "everyMs" in schedule ? `every ${schedule.everyMs / 1000}s` : `at ${schedule.at}`;
}

function describe(schedule: ScheduleDetails): string {
  const { id, state, next, running, recent, lapsesAt } = schedule;
  const runs = [...running.map((run) => ({ ...run, outcome: "running", reason: "" })), ...recent];
  const rows = runs.map((run) => [run.scheduledFor, run.outcome, run.session ?? "", run.reason ?? ""]);
  const past = rows.length > 0 ? table([["SCHEDULED FOR", "OUTCOME", "SESSION", ""], ...rows]) : "No runs yet.";
  const lapse = lapsesAt ? `Unless its owner renews it, it runs only until ${lapsesAt}.\n` : "";
  return `${id} is ${state}: ${timingOf(schedule)}\nNext: ${next.join(", ") || "none"}\n${lapse}${past}`;
}

function paged(header: string[], rows: (string | number)[][], next: string | undefined, none: string): string {
  return (rows.length > 0 ? table([header, ...rows]) : none) + (next ? `\nMore: --cursor ${next}` : "");
}

const STEERING = [
  ["pause", "Pause a schedule.", "Paused."],
  ["resume", "Resume a schedule.", "Resumed."],
  ["run", "Run a schedule once now.", "Asked for a run."],
  ["renew", "Renew a schedule of yours, so that it does not lapse.", "Renewed."],
  ["delete", "Delete a schedule that was made at run time.", "Deleted."],
] as const;

export const scheduleCommands: readonly CliCommand[] = [
  command({
    usage: "schedules list",
    summary: "List schedules.",
    options: PAGING,
    role: "operator",
    async run({ options: { cursor }, print, connect }) {
      const page = (await (await connect()).request("GET", "/v1/schedules", { query: { cursor } })) as {
        schedules: ScheduleSummary[];
        next?: string;
      };
      const rows = page.schedules.map((it) => [it.id, it.state, timingOf(it), it.nextAt ?? "", it.runAs ?? ""]);
      print(page, paged(["SCHEDULE", "STATE", "WHEN", "NEXT", "RUNS AS"], rows, page.next, "No schedules."));
    },
  }),
  command({
    usage: "schedules show <id>",
    summary: "Print a schedule's next occurrences and latest runs.",
    role: "operator",
    async run({ args, print, connect }) {
      const schedule = (await (await connect()).request("GET", path`/v1/schedules/${args.id}`)) as ScheduleDetails;
      print(schedule, describe(schedule));
    },
  }),
  command({
    usage: "schedules add <agent> <name> [instruction]",
    summary: "Make a schedule whose runs act for you.",
    options: {
      "--cron <pattern>": 'Such as "0 9 * * 1-5".',
      "--zone <name>": "The pattern's time zone. The default is UTC.",
      "--every <interval>": "Such as 2h.",
      "--at <time>": "Once, at this ISO 8601 time.",
      "--input <json>": "The input of each session.",
    },
    role: "starter",
    async run({ args, options: { cron, zone, every, at, input }, print, connect }) {
      const body = { ...args, cron, timeZone: zone, every, at, input: jsonArgument("--input", input) };
      const schedule = (await (await connect()).request("POST", "/v1/schedules", { body })) as ScheduleDetails;
      print(schedule, describe(schedule));
    },
  }),
  ...STEERING.map(([verb, summary, done]) =>
    command({
      usage: `schedules ${verb} <id>`,
      summary,
      role: verb === "renew" ? "starter" : "operator",
      async run({ args, print, connect }) {
        const own = path`/v1/schedules/${args.id}`;
        const client = await connect();
        await (verb === "delete" ? client.request("DELETE", own) : client.request("POST", `${own}/${verb}`));
        print({ id: args.id }, done);
      },
    }),
  ),
];
