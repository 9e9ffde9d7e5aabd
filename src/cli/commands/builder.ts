import type { DefinitionSummary } from "../../app/builder/shapes.ts";
import { path } from "../../client/transport.ts";
import { type MachineJson, machineCode } from "../../server/inspector/machines.ts";
import { type CliCommand, command } from "../command.ts";
import { table } from "../terminal.ts";

async function load(file: string): Promise<{ source: string; document: { name: string } }> {
  const { readSource } = await import("../../app/builder/file.ts");
  const { readDocument } = await import("../../app/builder/source.ts");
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
    run: async ({ print }) => print((await import("../../app/builder/document.ts")).documentSchema()),
  }),
  command({
    usage: "inspect <agent> <session>",
    summary: "Show a session in the Stately inspector.",
    options: { "--data": "Send the data of items and events too. It needs the role auditor as well, and is recorded." },
    role: "operator",
    async run({ args: { agent, session }, options, print, connect }) {
      const client = await connect();
      const at = path`/v1/agents/${agent}/sessions/${session}/inspect`;
      const feed = (signal?: AbortSignal): Promise<Response> =>
        client.fetch("GET", at, { query: { data: options.data }, signal });
      // A refusal belongs in the terminal, and not in a page.
      await (await feed()).body?.cancel();
      const inspectorUrl = process.env.TROUPE_INSPECTOR_URL?.trim() || "https://stately.ai/inspect";
      const { url } = await (await import("../../server/inspector/relay.ts")).startRelay({ feed, inspectorUrl });
      const shown = options.data ? "all of the session's data" : "states, event types and who acted";
      print({ url }, `Open ${url}\nThe page from ${new URL(inspectorUrl).origin} is given ${shown}. Stop with Ctrl-C.`);
    },
  }),
  command({
    usage: "machine <agent> [kind]",
    summary: "Print the statechart of a session or of an item kind, for Stately's editor to import.",
    role: "operator",
    async run({ args: { agent, kind = "session" }, print, connect }) {
      const at = path`/v1/agents/${agent}/machines`;
      const { machines } = await (await connect()).request<{ machines: Record<string, MachineJson> }>("GET", at);
      if (!Object.hasOwn(machines, kind))
        throw new Error(`"${kind}" has no chart. These have one: ${Object.keys(machines).join(", ")}.`);
      print(machines[kind], machineCode(machines[kind] as MachineJson).trimEnd());
    },
  }),
];
