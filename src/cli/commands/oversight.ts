import { safeJson, table } from "../../http/terminal.ts";
import type { NodesReport } from "../../server/oversight/nodes.ts";
import { type CliCommand, command } from "../command.ts";

function listing(name: "inbox" | "attention", summary: string, role: string): CliCommand {
  return command({
    usage: name,
    summary,
    options: { "--cursor <cursor>": "Go on from an earlier page." },
    role,
    async run({ options, print, connect }) {
      const page = await (await connect()).list(name, { cursor: options.cursor });
      const rows = page.entries.map((entry) => [entry.agent, entry.session, entry.item, safeJson(entry.summary)]);
      const text = rows.length > 0 ? table([["AGENT", "SESSION", "ITEM", "SUMMARY"], ...rows]) : "Nothing is waiting.";
      print(page, page.next ? `${text}\nMore: --cursor ${page.next}` : text);
    },
  });
}

export const oversightCommands: readonly CliCommand[] = [
  listing("inbox", "List the approvals and questions that wait for a role. Name it with --role.", "user"),
  listing("attention", "List what needs an operator.", "operator"),
  command({
    usage: "nodes",
    summary: "List the nodes, their shards and the queues.",
    role: "operator",
    async run({ print, connect }) {
      const report = await (await connect()).request<NodesReport>("GET", "/v1/nodes");
      const nodes = report.nodes.map(({ node, roles, version, shards }) => [
        node,
        roles.join(),
        version,
        shards.length,
      ]);
      const queues = report.queues.map(({ name, waitingJobs }) => [name, waitingJobs]);
      print(
        report,
        `${table([["NODE", "ROLES", "VERSION", "SHARDS"], ...nodes])}\n\n${table([["QUEUE", "WAITING JOBS"], ...queues])}`,
      );
    },
  }),
];
