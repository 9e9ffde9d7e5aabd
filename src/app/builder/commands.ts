import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";
import type { DefinitionSummary } from "./shapes.ts";

async function load(file: string): Promise<{ source: string; document: { name: string } }> {
  const { readSource } = await import("./file.ts");
  const { readDocument } = await import("./source.ts");
  const source = await readSource(file);
  return { source, document: readDocument({ source, file }) };
}

export const builderCommands: readonly CliCommand[] = [
  command({
    usage: "builder list",
    summary: "List the agents that were made in the builder.",
    role: "builder",
    async run({ print, connect }) {
      const found = await (await connect()).request<{ agents: DefinitionSummary[] }>("GET", "/v1/builder/agents");
      const rows = found.agents.map(({ name, live, latest, hasDraft, by }) => [
        name,
        live ?? "-",
        latest,
        hasDraft ? "yes" : "",
        by,
      ]);
      print(
        found,
        rows.length > 0 ? table([["AGENT", "LIVE", "LATEST", "DRAFT", "CHANGED BY"], ...rows]) : "There are none yet.",
      );
    },
  }),
  command({
    usage: "builder check <file>",
    summary: "Check a definition in YAML or JSON against the app's catalogue.",
    options: { "--offline": "Check only its form, with no node." },
    role: "builder",
    async run({ args: { file }, options, print, connect }) {
      const { source, document } = await load(file);
      if (!options.offline) await (await connect()).request("POST", "/v1/builder/check", { body: { source, file } });
      print(document, options.offline ? `${file} is well formed.` : `${file} can be applied.`);
    },
  }),
  command({
    usage: "builder apply <file>",
    summary: "Publish a definition in YAML or JSON, unless it is already live.",
    options: { "--note <text>": "What changed.", "--draft": "Save it as the draft, to try it with its tools stubbed." },
    role: "builder",
    async run({ args: { file }, options: { note, draft }, print, connect }) {
      const { source, document } = await load(file);
      const [client, at] = [await connect(), path`/v1/builder/agents/${document.name}`];
      if (draft) {
        const saved = await client.request<{ agent: string }>("PUT", `${at}/draft`, { body: { source, file } });
        return print(saved, `Saved. Try it with: troupe chat ${saved.agent} --role builder`);
      }
      const made = await client.request<{ version: number; changed: boolean }>("POST", `${at}/versions`, {
        body: { source, file, note },
      });
      print(made, `Version ${made.version} of ${document.name} is ${made.changed ? "now" : "already"} live.`);
    },
  }),
  command({
    usage: "builder export <agent> [version]",
    summary: "Print a definition as YAML, by default the live version.",
    role: "builder",
    async run({ args: { agent, version = "live" }, options, print, connect }) {
      const at = path`/v1/builder/agents/${agent}/versions/${version}`;
      const { document, source } = await (await connect()).request<{ document: object; source: string }>("GET", at);
      // A file must get every character, where a terminal is spared those that it would obey.
      if (options.json || process.stdout.isTTY) print(document, source.trimEnd());
      else process.stdout.write(source);
    },
  }),
  command({
    usage: "builder rollback <agent> <version>",
    summary: "Make another published version the live one.",
    role: "builder",
    async run({ args: { agent, version }, print, connect }) {
      if (!/^\d+$/.test(version)) throw new Error(`"${version}" is not the number of a version.`);
      const body = { version: Number(version) };
      const done = await (await connect()).request("POST", path`/v1/builder/agents/${agent}/rollback`, { body });
      print(done, `Version ${version} of ${agent} is now live. Open sessions keep the version that they began on.`);
    },
  }),
  command({
    usage: "builder schema",
    summary: "Print the JSON Schema of a definition.",
    run: async ({ print }) => print((await import("./document.ts")).documentSchema()),
  }),
];
