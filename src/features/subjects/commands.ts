import { type CliCommand, command } from "../../http/command.ts";
import { table } from "../../http/terminal.ts";
import type { SessionRef } from "../../machines/address.ts";
import type { SubjectErasure } from "./erase.ts";
import type { Holding } from "./holding.ts";
import type { SubjectQuery } from "./search.ts";

const SEARCH_OPTIONS = {
  "--mentions <text...>": "Also find sessions that hold this text, such as a name or an email address.",
  "--include <agent/session...>": "Treat this shared or mentioned session as the person's own.",
} as const;

const nameOf = ({ agent, session }: SessionRef): string => `${agent}/${session}`;

function queryOf(subject: string, mentions: readonly string[] = [], include: readonly string[] = []): SubjectQuery {
  const refOf = (name: string): SessionRef => {
    const [, agent, session] = /^([^/]+)\/(.+)$/s.exec(name) ?? [];
    if (agent === undefined || session === undefined) throw new Error(`--include takes agent/session, not "${name}".`);
    return { agent, session };
  };
  return { subject, mentions: [...mentions], include: include.map(refOf) };
}

function describe({ erased, undecided, blocked, kept, unreadable }: SubjectErasure, done: boolean): string {
  const contents = ({ offspring, files }: Holding): string =>
    [offspring.length > 0 && `${offspring.length} below it`, files > 0 && `${files} files`].filter(Boolean).join(", ");
  const sharing = ({ relation, others }: Holding): string =>
    [relation, others.length > 0 && `with ${others.join(", ")}`].filter(Boolean).join(", ");
  const sections: [title: string, rows: string[][]][] = [
    [done ? "Erased" : "Would erase", erased.map((one) => [one.kind, nameOf(one), contents(one)])],
    ["Needs a decision (--include)", undecided.map((one) => [one.kind, nameOf(one), sharing(one), contents(one)])],
    ["Cannot be erased now", blocked.map((one) => [one.kind, nameOf(one), one.reason])],
    ["Kept as the tenant's records", kept.map((one) => [nameOf(one)])],
    ["Could not be read", unreadable.map((one) => [nameOf(one)])],
  ];
  const parts = sections.flatMap(([title, rows]) =>
    rows.length > 0 ? `${title}: ${rows.length}\n${table(rows)}` : [],
  );
  if (!done && erased.length > 0) parts.push("Nothing has been erased. It cannot be undone: add --yes to go ahead.");
  return parts.join("\n\n") || "Nothing is held of this person.";
}

export const subjectCommands: readonly CliCommand[] = [
  command({
    usage: "subject erase <sub>",
    summary: "Show what is held of one person, or with --yes erase it. It is safe to repeat.",
    options: { ...SEARCH_OPTIONS, "--reason <text>": "Kept on record.", "--yes": "Erase, which cannot be undone." },
    role: "operator,auditor",
    async run({ args, options: { mentions, include, reason, yes }, print, connect }) {
      const request = { ...queryOf(args.sub, mentions, include), reason, dryRun: !yes };
      const client = await connect();
      const pages: SubjectErasure[] = [];
      do {
        const response = await client.fetch("POST", "/v1/subjects/erase", {
          body: { ...request, cursor: pages.at(-1)?.next },
        });
        pages.push((await response.json()) as SubjectErasure);
      } while (pages.at(-1)?.next !== undefined);
      const report = {
        erased: pages.flatMap((page) => page.erased),
        undecided: pages.flatMap((page) => page.undecided),
        blocked: pages.flatMap((page) => page.blocked),
        kept: pages.flatMap((page) => page.kept),
        unreadable: pages.flatMap((page) => page.unreadable),
      };
      print(report, describe(report, yes === true));
      if (yes && report.blocked.length + report.unreadable.length > 0) process.exitCode = 1;
    },
  }),
  command({
    usage: "subject export <sub> <file>",
    summary: "Write what is held of one person to a file.",
    options: SEARCH_OPTIONS,
    role: "auditor",
    async run({ args: { sub, file }, options: { mentions, include }, print, connect }) {
      const { exportToFile } = await import("../checkpoints/export-files.ts");
      const body = queryOf(sub, mentions, include);
      const report = await exportToFile(await (await connect()).fetch("POST", "/v1/subjects/export", { body }), file);
      const missing = report.unreadable.map((ref) => `${nameOf(ref)} could not be read, and may hold more.`);
      print(report, [`Exported ${report.exported} to ${file}.`, ...missing].join("\n"));
      if (missing.length > 0) process.exitCode = 1;
    },
  }),
];
