/** What `troupe dev` keeps in its data folder for the other commands. */
import { randomBytes } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type TokenSettings, tokenSettings } from "../server/keys.ts";

const FORMAT = 1;

export interface LocalNode {
  readonly url: string;
  readonly pid: number;
  /** The absolute path of the app's module, whose extensions may add commands. */
  readonly app: string;
  /** False when its key came from its environment, and so is not in the folder. */
  readonly generatedSecret: boolean;
  /** Each agent's first role that may start a session. */
  readonly starters: Readonly<Record<string, string | undefined>>;
}

export function localFolder(): string {
  return resolve(process.env.TROUPE_DATA || ".troupe");
}

/** Returns what takes the announcement back. */
export function announce(node: LocalNode, folder: string): () => void {
  const file = join(folder, "dev.json");
  writeFileSync(`${file}.new`, JSON.stringify({ format: FORMAT, ...node }), { mode: 0o600 });
  renameSync(`${file}.new`, file);
  return () => rmSync(file, { force: true });
}

/** Undefined also for one that was killed, whose port may be another program's by now. */
export function findLocalNode(): LocalNode | undefined {
  try {
    const node = JSON.parse(readFileSync(join(localFolder(), "dev.json"), "utf8")) as LocalNode & { format: number };
    return node.format === FORMAT && process.kill(node.pid, 0) ? node : undefined;
  } catch {
    return undefined;
  }
}

/** The environment's key or, with none, the folder's secret, which is made when first needed. */
export function localKeys(): TokenSettings & { readonly generated: boolean } {
  const settings = tokenSettings();
  if (settings.secret || settings.jwksUrl) return { ...settings, generated: false };
  const file = join(localFolder(), "secret");
  if (!existsSync(file)) createSecret(file);
  return { ...settings, secret: readFileSync(file, "utf8").trim(), generated: true };
}

/** Like `localKeys`, but refuses a secret that the running `troupe dev` would not accept. */
export function signingKeys(): TokenSettings {
  const settings = tokenSettings();
  if (settings.secret || findLocalNode()?.generatedSecret !== false) return localKeys();
  throw new Error(
    "`troupe dev` was started with a key of its own. Set the same TROUPE_JWT_SECRET here, or TROUPE_TOKEN.",
  );
}

/** A link appears whole and never replaces, so two processes that race end up with one secret. */
function createSecret(file: string): void {
  const draft = `${file}.${process.pid}`;
  mkdirSync(localFolder(), { recursive: true, mode: 0o700 });
  writeFileSync(draft, randomBytes(32).toString("base64url"), { mode: 0o600, flush: true });
  try {
    linkSync(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  } finally {
    rmSync(draft);
  }
}
