import { shortDigest } from "../../agent/engine.ts";

const MAX_LENGTH = 64;

export const prefixOf = (server: string): string => `${server}__`;

/**
 * Gives a server's tools names that providers accept and that are not `taken`. A name that is legal as it stands
 * wins over one that was made legal.
 */
export function offeredNames(
  server: string,
  tools: readonly string[],
  taken: Iterable<string> = [],
): Map<string, string> {
  const used = new Set(taken);
  const legal = (tool: string): string => tool.replace(/[^\w-]/g, "_");
  const names = new Map<string, string>();
  for (const tool of new Set([...tools.filter((own) => legal(own) === own), ...tools])) {
    const plain = prefixOf(server) + legal(tool);
    const fits = plain.length <= MAX_LENGTH && !used.has(plain);
    const name = fits ? plain : `${plain.slice(0, MAX_LENGTH - 9)}_${shortDigest(tool, 8)}`;
    used.add(name);
    names.set(tool, name);
  }
  return names;
}
