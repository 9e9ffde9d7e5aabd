import type { Turn } from "../../agent/feature.ts";

/** Whether a tool, `skill:NAME` or `mcp:SERVER` is off for this turn. For features that add to a request. */
export function isWithheld({ notes }: Turn, capability: string): boolean {
  return (notes.capabilities as { off: readonly string[] } | undefined)?.off.includes(capability) ?? false;
}

/** The capabilities that a call needs: its tool, and the server or the skill behind it. */
export function capabilitiesOfCall(tool: string, input?: unknown): string[] {
  const skill = /^(load_skill|read_skill_file|run_skill_script)$/.test(tool) && (input as { skill?: unknown })?.skill;
  const server = tool.includes("__") && tool.slice(0, tool.indexOf("__"));
  return [tool, ...(skill ? [`skill:${skill}`] : []), ...(server ? [`mcp:${server}`] : [])];
}
