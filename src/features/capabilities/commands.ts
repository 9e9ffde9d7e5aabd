import { type CliCommand, command } from "../../http/command.ts";
import { path } from "../../http/path.ts";
import { table } from "../../http/terminal.ts";

export const capabilityCommands: readonly CliCommand[] = [
  command({
    usage: "capabilities <agent>",
    summary: "List an agent's capabilities, or add or remove one.",
    options: { "--add <name>": "A tool, skill:NAME or mcp:SERVER.", "--remove <name>": "Likewise." },
    role: "operator",
    async run({ args: { agent }, options: { add, remove }, print, connect }) {
      const client = await connect();
      for (const [name, on] of [
        [add, true],
        [remove, false],
      ] as const)
        if (name) await client.request("PUT", path`/v1/agents/${agent}/capabilities/${name}`, { body: { on } });
      const found = await client.request<{ capabilities: { name: string; on: boolean }[] }>(
        "GET",
        path`/v1/agents/${agent}/capabilities`,
      );
      print(
        found,
        table([["CAPABILITY", "STATE"], ...found.capabilities.map(({ name, on }) => [name, on ? "on" : "off"])]),
      );
    },
  }),
];
