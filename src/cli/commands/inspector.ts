import { path } from "../../http/path.ts";
import { type MachineJson, machineCode } from "../../server/inspector/machines.ts";
import { type CliCommand, command } from "../command.ts";

export const inspectorCommands: readonly CliCommand[] = [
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
