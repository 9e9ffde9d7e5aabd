import { createHash, hash } from "node:crypto";
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { DefinitionError } from "../../agent/engine.ts";
import { locate } from "../../store/app-folder.ts";
import { parseSkillFile, type SkillText } from "./skill-file.ts";

const MAX_FILES = 2_000;
const MAX_BYTES = 32 * 1024 * 1024;
const MAX_DEPTH = 12;
const IGNORED = /^(\..*|node_modules|__pycache__)$/;

export interface Skill extends SkillText {
  /** A digest of its text and of every file. */
  readonly version: string;
  /** Its other files, by path within the folder, as they were when it was loaded. Nothing else can be read. */
  readonly files: ReadonlyMap<string, Uint8Array>;
}

/** Reads a folder that holds a SKILL.md. A relative path starts at the working directory, or else at the app's folder. */
export function loadSkill(location: string | URL): Skill {
  const folder = location instanceof URL ? fileURLToPath(location) : locate(location);
  const main =
    statSync(folder, { throwIfNoEntry: false })?.isDirectory() &&
    readdirSync(folder)
      .sort()
      .find((name) => name.toLowerCase() === "skill.md");
  if (!main) throw new DefinitionError(`${join(folder, "SKILL.md")} is missing. A skill is a folder that holds one.`);
  const files = readFolder(folder);
  const own = files.get(main);
  if (!own) throw new DefinitionError(`${join(folder, main)} must be a file within its folder, not a link out of it.`);
  files.delete(main);
  return skillOf(parseSkillFile(join(folder, main), own), files);
}

export function skillOf({ name, description, body }: SkillText, files: Skill["files"]): Skill {
  const digest = createHash("sha256").update(JSON.stringify([name, description, body]));
  for (const [path, bytes] of files) digest.update(JSON.stringify([path, hash("sha256", bytes)]));
  return { name, description, body, files, version: digest.digest("hex").slice(0, 12) };
}

/** Links are followed only while they stay inside, as those of a mounted ConfigMap do. */
function readFolder(folder: string): Map<string, Uint8Array> {
  const root = realpathSync(folder);
  const files = new Map<string, Uint8Array>();
  let entries = 0;
  let bytes = 0;
  const walk = (path: string, above: readonly string[]): void => {
    for (const name of readdirSync(join(root, path)).sort()) {
      const stats = IGNORED.test(name) ? undefined : statSync(join(root, path, name), { throwIfNoEntry: false });
      const real = stats && realpathSync(join(root, path, name));
      if (!stats || !real?.startsWith(root + sep) || above.includes(real)) continue;
      bytes += stats.isFile() ? stats.size : 0;
      if (++entries > MAX_FILES || bytes > MAX_BYTES || above.length > MAX_DEPTH) {
        const limits = `${MAX_FILES} files, ${MAX_BYTES / 2 ** 20} MiB and ${MAX_DEPTH} levels`;
        throw new DefinitionError(`${folder} is too large for a skill. The limits are ${limits}.`);
      }
      if (stats.isDirectory()) walk(`${path}${name}/`, [...above, real]);
      else if (stats.isFile()) files.set(path + name, readFileSync(real));
    }
  };
  walk("", []);
  return files;
}
