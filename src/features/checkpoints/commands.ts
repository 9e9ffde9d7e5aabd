import { type CliCommand, command, numberArgument } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";
import type { SessionRef } from "../../machines/address.ts";
import type { Act } from "./acts.ts";
import type { ReleaseReport } from "./release.ts";

const nameOf = ({ agent, session }: SessionRef): string => `${agent}/${session}`;

export const checkpointCommands: readonly CliCommand[] = [
  command({
    usage: "fork <agent> <session> [fork]",
    summary: "Start a session from another's history. A fork never acts.",
    options: {
      "--at <position>": "The last position that it shares. The default is the latest.",
      "--model <name>": "One of the app's forkModels.",
    },
    role: "operator,auditor",
    async run({ args, options: { at, model }, print, connect }) {
      const body = { at: numberArgument("--at", at), model, session: args.fork };
      const client = await connect();
      const fork = await client.request<SessionRef & { at: number }>(
        "POST",
        path`/v1/agents/${args.agent}/sessions/${args.session}/forks`,
        { body },
      );
      print(fork, `Forked at position ${fork.at} as ${fork.session}.`);
    },
  }),
  command({
    usage: "export <file> [agent] [session]",
    summary: "Write the tenant's sessions, an agent's or one session to a file.",
    role: "auditor",
    async run({ args: { file, agent, session }, print, connect }) {
      const { exportToFile } = await import("./export-files.ts");
      const client = await connect();
      const response = await (agent !== undefined && session !== undefined
        ? client.fetch("GET", path`/v1/agents/${agent}/sessions/${session}/export`)
        : client.fetch("GET", "/v1/export", { query: { agent } }));
      const report = await exportToFile(response, file);
      const missing = report.unreadable.map((ref) => `${nameOf(ref)} could not be read. The node's log has the cause.`);
      print(report, [`Exported ${report.exported} to ${file}.`, ...missing].join("\n"));
      if (missing.length > 0) process.exitCode = 1;
    },
  }),
  command({
    usage: "import <file>",
    summary: "Store the sessions of an export. It overwrites nothing, and is safe to repeat.",
    role: "troupe:import",
    async run({ args, print, connect }) {
      const { importFromFile } = await import("./export-files.ts");
      const client = await connect();
      const report = await importFromFile(args.file, (body) => client.request("POST", "/v1/import", { body }));
      const { imported, present, erased, refused } = report;
      const figures = `Imported ${imported}, already here ${present}, erased since ${erased}, refused ${refused.length}.`;
      const held = imported > 0 ? ["They are held. Once their originals have stopped, run `troupe release`."] : [];
      print(report, [figures, ...held, ...refused.map((ref) => `${nameOf(ref)}: ${ref.reason}`)].join("\n"));
      if (refused.length > 0) process.exitCode = 1;
    },
  }),
  command({
    usage: "release [agent] [session]",
    summary: "Let imported sessions act, once their originals no longer do.",
    role: "operator",
    async run({ args: { agent, session }, print, connect }) {
      const client = await connect();
      const response = await (agent !== undefined && session !== undefined
        ? client.fetch("POST", path`/v1/agents/${agent}/sessions/${session}/release`)
        : client.fetch("POST", "/v1/release", { query: { agent } }));
      const report = (await response.json()) as ReleaseReport;
      const left = report.setAside > 0 ? ` Still held, because they cannot be loaded: ${report.setAside}.` : "";
      print(report, `Released ${report.released}.${left}`);
      if (left) process.exitCode = 1;
    },
  }),
  command({
    usage: "erase <agent> <session>",
    summary: "Erase a session for good, with its forks and the sessions that it delegated to.",
    options: { "--reason <text>": "Kept on record.", "--yes": "Confirm that it cannot be undone." },
    role: "operator",
    async run({ args, options: { reason, yes }, print, connect }) {
      if (!yes) throw new Error("An erasure cannot be undone. Add --yes to go ahead.");
      const client = await connect();
      const result = await client.request<{ erased: SessionRef[] }>(
        "DELETE",
        path`/v1/agents/${args.agent}/sessions/${args.session}`,
        { query: { reason } },
      );
      print(result, `Erased ${result.erased.map(nameOf).join(", ")}.`);
    },
  }),
  command({
    usage: "acts",
    summary: "List who exported, imported, released, forked, archived or erased what.",
    options: { "--cursor <cursor>": "Go on from an earlier page." },
    role: "operator",
    async run({ options: { cursor }, print, connect }) {
      const page = await (await connect()).request<{ acts: Act[]; next?: string }>("GET", "/v1/acts", {
        query: { cursor },
      });
      const rows = page.acts.map(({ at, by, act, agent = "*", session = "*", reason = "" }) => [
        new Date(at).toISOString(),
        by,
        act,
        nameOf({ agent, session }),
        reason,
      ]);
      const list =
        rows.length > 0 ? table([["WHEN", "WHO", "ACT", "SESSIONS", "REASON"], ...rows]) : "Nothing is on record.";
      print(page, page.next ? `${list}\nMore: --cursor ${page.next}` : list);
    },
  }),
];
