/** Charts in the form that Stately's tools read: XState's own config, with a name in place of each function. */
import type { SessionDefinition } from "../../agent/engine.ts";

export type MachineJson = Readonly<Record<string, unknown>>;

/** Where XState takes a function that computes a value. The drawing does not need it. */
const COMPUTED = new Set(["context", "input", "output", "params"]);

/** By item kind. The session's own is under `session`. */
export function machinesOf({ kinds }: SessionDefinition): Record<string, MachineJson> {
  const charts = [...kinds].flatMap(([kind, { chart }]) =>
    chart ? [[kind, JSON.parse(JSON.stringify(chart.source.config, named))]] : [],
  );
  return Object.fromEntries(charts);
}

/** Text for "Import code" in Stately's editor. */
export function machineCode(machine: MachineJson): string {
  return `import { createMachine } from "xstate";\n\nexport const machine = createMachine(${JSON.stringify(machine, null, 2)});\n`;
}

function named(key: string, value: unknown): unknown {
  if (typeof value !== "function") return value;
  if (COMPUTED.has(key)) return undefined;
  const name = (value as { type?: string }).type?.replace("xstate.", "") ?? value.name;
  return { type: name === "" || name === key ? "inline" : name };
}
