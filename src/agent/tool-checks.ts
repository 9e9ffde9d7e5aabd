/** Whether a tool fits its agent, and whether a call's input fits its tool. */
import { isDeepStrictEqual } from "node:util";
import { DefinitionError, describeIssues, type EventDefinitions, messageOf, parseBriefly } from "../engine.ts";
import { type ApprovalRule, eventName, type Tool } from "./tool.ts";

export function needsApproval(rule: ApprovalRule<unknown>, input: unknown): boolean {
  try {
    return rule.when?.(input) !== false;
  } catch {
    return true;
  }
}

/** `input` is what is stored and shown: with the schema's defaults, unless parsing would not survive storage. */
export function checkInput(tool: Tool, given: unknown): { parsed: unknown; input: unknown } | string {
  try {
    const result = parseBriefly(tool.input, given);
    if (!result.success) return `The input is not valid: ${describeIssues(result.error)}`;
    if (isDeepStrictEqual(result.data, given)) return { parsed: result.data, input: given };
    const stored: unknown = JSON.parse(
      JSON.stringify(result.data, (_, value) => (typeof value === "bigint" ? String(value) : value)),
    );
    return {
      parsed: result.data,
      input: isDeepStrictEqual(tool.input.safeParse(stored).data, result.data) ? stored : given,
    };
  } catch (error) {
    return `The input could not be checked: ${messageOf(error)}`;
  }
}

export function checkTool(
  { name: agent, roles, events }: { name: string; roles: readonly string[]; events: EventDefinitions },
  name: string,
  tool: Tool,
): void {
  const owner = `Agent "${agent}", tool "${name}"`;
  if (!/^[\w-]{1,64}$/.test(name))
    throw new DefinitionError(`${owner}: a tool's name is up to 64 letters, digits, _ and -.`);
  if (!tool?.parameters) throw new DefinitionError(`${owner} must be made with \`tool()\`.`);
  const role = [...(tool.approval?.from ?? []), ...(tool.visibleTo ?? [])].find(
    (named) => ![...roles, "operator", "auditor"].includes(named),
  );
  if (role !== undefined)
    throw new DefinitionError(`${owner}: "${role}" is not one of its roles (${roles.join(", ")}).`);
  const event = tool.approval?.invalidatedBy?.map(eventName).find((type) => !Object.hasOwn(events, type));
  if (event !== undefined)
    throw new DefinitionError(`${owner} is invalidated by "${event}", which is not among the agent's \`events\`.`);
}

const MAX_ARGUMENT_DEPTH = 32;

export function parseArguments(text: string): { input?: unknown; malformed?: string } {
  try {
    const input: unknown = JSON.parse(text.trim() || "{}");
    return isDeeperThan(input, MAX_ARGUMENT_DEPTH)
      ? { malformed: `The arguments are nested more than ${MAX_ARGUMENT_DEPTH} deep.` }
      : { input };
  } catch {
    return { malformed: "The arguments are not valid JSON." };
  }
}

function isDeeperThan(value: unknown, depth: number): boolean {
  return (
    typeof value === "object" &&
    value !== null &&
    (depth === 0 || Object.values(value).some((inner) => isDeeperThan(inner, depth - 1)))
  );
}
