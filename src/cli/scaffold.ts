import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { quoted } from "../http/terminal.ts";
import { packagePath } from "../server/package.ts";
import { CONTAINER_TEMPLATES, TEMPLATES } from "./scaffold-templates.ts";

const PACKAGE = "troupe-runtime";
/** What `npm init` writes as the test script. */
const NO_TEST = /no test specified/;

type Names = Readonly<Record<string, string | undefined>>;

interface Manifest {
  readonly scripts?: Names;
  readonly dependencies?: Names;
  readonly devDependencies?: Names;
  readonly peerDependencies?: Names;
}

/** Writes the starter app. It replaces no file, and only adds to a package.json or .gitignore that is there. */
export function scaffold(folder: string): { files: string[]; steps: string[] } {
  const taken = Object.keys(TEMPLATES).filter((name) => existsSync(join(folder, name)));
  if (taken.length > 0) throw new Error(`${resolve(folder)} already has ${taken.join(", ")}. Nothing was written.`);
  const ours = manifestIn(packagePath("."));
  const theirs = manifestIn(folder);
  const scripts = Object.entries(theirs.scripts ?? {}).filter(([, script = ""]) => !NO_TEST.test(script));
  const manifest = {
    private: true,
    ...(existsSync(join(folder, "package.json")) ? {} : { type: "module" }),
    ...theirs,
    scripts: { dev: "troupe dev app.ts", test: "jiti app.test.ts", typecheck: "tsc", ...Object.fromEntries(scripts) },
    dependencies: { [PACKAGE]: packageSource(), zod: ours.peerDependencies?.zod, ...theirs.dependencies },
    devDependencies: {
      "@types/node": ours.devDependencies?.["@types/node"],
      jiti: ours.dependencies?.jiti,
      typescript: ours.devDependencies?.typescript,
      ...theirs.devDependencies,
    },
  };
  mkdirSync(folder, { recursive: true });
  const files = Object.entries({ ...TEMPLATES, ...CONTAINER_TEMPLATES }).filter(
    ([name]) => !existsSync(join(folder, name)),
  );
  for (const [name, text] of files) writeFileSync(join(folder, name), text, { flag: "wx" });
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  const ignored = join(folder, ".gitignore");
  appendFileSync(ignored, `${existsSync(ignored) ? "\n" : ""}node_modules/\n.troupe/\n.env\n`);
  const enter = relative(".", folder) === "" ? [] : [`cd ${quoted(folder)}`];
  return {
    files: [...files.map(([name]) => name), "package.json", ".gitignore"],
    steps: [...enter, "npm install", "npm test", "npm run dev"],
  };
}

/** Where the project around us got this package, or else this very copy: never a name that a registry might resolve. */
function packageSource(): string {
  const { dependencies, devDependencies } = manifestIn(".");
  const source = dependencies?.[PACKAGE] ?? devDependencies?.[PACKAGE] ?? `file:${packagePath(".")}`;
  return source.startsWith("file:") ? `file:${resolve(source.slice("file:".length))}` : source;
}

function manifestIn(folder: string): Manifest {
  const file = join(folder, "package.json");
  try {
    return existsSync(file) ? (JSON.parse(new TextDecoder().decode(readFileSync(file))) as Manifest) : {};
  } catch (error) {
    throw new Error(`${resolve(file)} is not JSON: ${(error as Error).message}`);
  }
}
