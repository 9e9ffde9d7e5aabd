import { type Client, createClient } from "../client/index.ts";
import { signToken } from "../server/keys.ts";
import { listArgument } from "./command.ts";
import { findLocalNode, localFolder, signingKeys } from "./local.ts";

/** Long enough for a failover, and short enough for a person who mistyped the address. */
const RETRY_MS = 6_000;

export interface ConnectionOptions {
  readonly url?: string;
  readonly role?: string;
  readonly sub?: string;
  readonly tenant?: string;
}

/** A client of the node that the options or the environment name, or else of the local `troupe dev`. */
export function connect(options: ConnectionOptions, usualRole: string, agent: string | undefined): Client {
  const { TROUPE_URL, TROUPE_TOKEN, TROUPE_JWT_SECRET } = process.env;
  const local = findLocalNode();
  const url = (options.url ?? (TROUPE_URL?.trim() || local?.url))?.replace(/\/$/, "");
  if (!url)
    throw new Error(`No \`troupe dev\` is running on ${localFolder()}. Start one, or set TROUPE_DATA or TROUPE_URL.`);
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) throw new Error(`"${url}" is not an http or https URL.`);

  const given = TROUPE_TOKEN?.trim();
  const asksForAnother = Boolean(options.role ?? options.sub ?? options.tenant);
  if (given && !asksForAnother) return createClient({ url, token: given, retryForMs: RETRY_MS });
  if (!TROUPE_JWT_SECRET && url !== local?.url) {
    throw new Error(
      given ? "--role, --sub and --tenant cannot change TROUPE_TOKEN." : `Set TROUPE_TOKEN to talk to ${url}.`,
    );
  }
  const keys = signingKeys();
  const usual =
    usualRole === "starter" ? (new Map(Object.entries(local?.starters ?? {})).get(agent ?? "") ?? "user") : usualRole;
  const roles = listArgument(options.role ?? usual) ?? [];
  const identity = { sub: options.sub ?? "dev", roles, tenant: options.tenant, expiresIn: "15m" } as const;
  return createClient({ url, token: () => signToken(identity, keys), retryForMs: RETRY_MS });
}
