import { type CliCommand, command } from "../../http/command.ts";
import { table } from "../../http/terminal.ts";
import type { SwitchedOff } from "./switches.ts";

type Switches = { off: SwitchedOff[] };

const switchCommand = (position: "on" | "off"): CliCommand =>
  command({
    usage: `switch ${position} <agent> [capability]`,
    summary: `Switch an agent, or one of its capabilities, ${position} on every node.`,
    options: { "--reason <text>": "Why, for the record." },
    role: "operator",
    async run({ args, options: { reason }, print, connect }) {
      const body = { ...args, on: position === "on", reason };
      const switches = await (await connect()).request<Switches>("POST", "/v1/switches", { body });
      print(switches, describeSwitches(switches));
    },
  });

export const switchCommands: readonly CliCommand[] = [
  switchCommand("off"),
  switchCommand("on"),
  command({
    usage: "switch list",
    summary: "List what is switched off.",
    role: "operator",
    async run({ print, connect }) {
      const switches = await (await connect()).request<Switches>("GET", "/v1/switches");
      print(switches, describeSwitches(switches));
    },
  }),
];

function describeSwitches({ off }: Switches): string {
  if (off.length === 0) return "Nothing is switched off.";
  const rows = off.map(({ agent, capability = "(all)", by, at, reason }) => [
    agent,
    capability,
    by,
    new Date(at).toISOString(),
    reason,
  ]);
  return table([["AGENT", "CAPABILITY", "SWITCHED OFF BY", "SINCE", "REASON"], ...rows]);
}
