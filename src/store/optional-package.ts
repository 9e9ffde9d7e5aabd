import { DefinitionError } from "../machines/problem.ts";

/**
 * Loads an optional peer. If it is not installed, the error says which feature needs it and how to get it.
 *
 * @example
 * const { WebClient } = await optionalPackage("slackApprovals", "@slack/web-api", () => import("@slack/web-api"));
 */
export async function optionalPackage<T>(owner: string, name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (!code?.endsWith("MODULE_NOT_FOUND") || !message.includes(`'${name}'`)) throw error;
    throw new DefinitionError(`${owner} needs the package ${name}. Run: npm install ${name}`);
  }
}
