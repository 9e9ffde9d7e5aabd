import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The path of a program from conda-forge, which `micromamba` installs into `.cache/FOLDER` the first time. */
export function condaProgram(folder: string, spec: string, program: string): string {
  const prefix = fileURLToPath(new URL(`../../.cache/${folder}`, import.meta.url));
  const path = `${prefix}/bin/${program}`;
  if (existsSync(path)) return path;
  try {
    execFileSync("micromamba", ["create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge", spec]);
  } catch (cause) {
    throw new Error(`This needs micromamba on PATH, to install ${spec} from conda-forge.`, { cause });
  }
  return path;
}
