import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";
import type { LegalHold } from "./hold.ts";

function describeScope({ on }: LegalHold): string {
  if ("agent" in on) return on.session === undefined ? `agent ${on.agent}` : `${on.agent}/${on.session}`;
  return "subject" in on ? `subject ${on.subject}` : "the whole tenant";
}

export const holdCommands: readonly CliCommand[] = [
  command({
    usage: "holds place [agent] [session]",
    summary: "Keep a session, an agent's sessions, a person's or the tenant's from being erased.",
    options: {
      "--subject <sub>": "Every session in which this person took part.",
      "--all": "Every session of the tenant.",
      "--reason <text>": "The matter that the hold is for.",
    },
    role: "operator",
    async run({ args: { agent, session }, options: { subject, all, reason }, print, connect }) {
      const [on, ...others] = [agent && { agent, session }, subject && { subject }, all && { tenant: true }].filter(
        Boolean,
      );
      if (!on || others.length > 0) throw new Error("Name an agent or a session, or give one of --subject and --all.");
      if (reason === undefined) throw new Error("Say what the hold is for, with --reason.");
      const hold = await (await connect()).request<LegalHold>("POST", "/v1/holds", { body: { on, reason } });
      print(hold, `Placed the hold ${hold.id} on ${describeScope(hold)}.`);
    },
  }),
  command({
    usage: "holds list",
    summary: "List the legal holds that are in force.",
    options: { "--cursor <cursor>": "Go on from an earlier page." },
    role: "operator",
    async run({ options: { cursor }, print, connect }) {
      const client = await connect();
      const page = await client.request<{ holds: LegalHold[]; next?: string }>("GET", "/v1/holds", {
        query: { cursor },
      });
      const rows = page.holds.map((hold) => [
        hold.id,
        describeScope(hold),
        hold.by,
        new Date(hold.at).toISOString(),
        hold.reason,
      ]);
      const more = page.next === undefined ? "" : `\nThere are more: --cursor ${page.next}`;
      print(page, rows.length === 0 ? "No legal hold is in force." : table(rows) + more);
    },
  }),
  command({
    usage: "holds lift <id>",
    summary: "Lift a legal hold.",
    role: "operator",
    async run({ args: { id }, print, connect }) {
      await (await connect()).request("DELETE", path`/v1/holds/${id}`);
      print({ lifted: id }, `Lifted the hold ${id}.`);
    },
  }),
];
