import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Program } from "../support/server-programs.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const PACKAGES = ["chromium-headless-shell", "fonts-dejavu-core"];
const ROOT = fileURLToPath(new URL("../../.cache/chromium", import.meta.url));

/** Finds Chromium in `CHROMIUM` or on PATH, or unpacks Debian's packages into `.cache/`, which needs no root. */
export function findChromium(): Program {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const installed =
    process.env.CHROMIUM || NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (installed) return { command: installed, env: process.env };
  if (!existsSync(ROOT)) unpack();
  const libraries = readdirSync(ROOT, { recursive: true, encoding: "utf8" }).filter((file) => /\.so(\.|$)/.test(file));
  const LD_LIBRARY_PATH = [...new Set(libraries.map((file) => dirname(join(ROOT, file))))].join(delimiter);
  const env = { ...process.env, LD_LIBRARY_PATH, FONTCONFIG_FILE: join(ROOT, "fonts.conf") };
  return { command: join(ROOT, "usr/lib/chromium/chromium-headless-shell"), env };
}

/** Unpacks aside and renames, so that test files running in parallel never see half a folder. */
function unpack(): void {
  mkdirSync(dirname(ROOT), { recursive: true });
  const work = mkdtempSync(`${ROOT}-`);
  const run = (program: string, ...args: string[]): string =>
    execFileSync(program, args, { cwd: work, stdio: "pipe", encoding: "utf8" });
  try {
    const plan = run("apt-get", "install", "--simulate", "--no-install-recommends", ...PACKAGES);
    run("apt-get", "download", ...new Set([...PACKAGES, ...(plan.match(/(?<=^Inst )\S+/gm) ?? [])]));
    for (const archive of readdirSync(work)) run("dpkg", "-x", archive, "root");
    const fonts = `<fontconfig><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>`;
    writeFileSync(join(work, "root/fonts.conf"), fonts);
    renameSync(join(work, "root"), ROOT);
  } catch (cause) {
    if (existsSync(ROOT)) return;
    throw new Error(
      "Chromium is not on PATH, and Debian's packages could not be unpacked. " +
        "Install it with `apt-get install chromium`, or set CHROMIUM to the path of Chromium or Chrome.",
      { cause },
    );
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
