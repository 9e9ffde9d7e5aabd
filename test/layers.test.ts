import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

/** Each folder may import only from those before it. `engine.ts` and `index.ts` are the public entry points. */
const LAYERS = [
  "machines",
  "store",
  "bus",
  "actors",
  "effects",
  "runtime",
  "http",
  "agent",
  "engine.ts",
  "triggers",
  "features",
  "app",
  "client",
  "server",
  "testing",
  "index.ts",
  "cli",
];

// The scaffold's templates hold the source of another project.
const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter(
  (file) => /\.tsx?$/.test(file) && file !== "cli/scaffold-templates.ts",
);

const layerOf = (file: string): string => file.split("/")[0];
const isOurs = (path: string): boolean => path.endsWith(".ts");

/** Packages by name, and our own files by their path under src/. */
function importsIn(file: string, { types = true } = {}): string[] {
  const statement = /^(?:import|export)( type)? (?:[^;"]*? from )?"([^"]+)";|\bimport\("([^"]+)"\)/gm;
  return [...readFileSync(join("src", file), "utf8").matchAll(statement)]
    .filter(([, typeOnly]) => types || !typeOnly)
    .map(([, , path, dynamic]) => path ?? dynamic)
    .map((path) => (path.startsWith(".") ? relative("src", join("src", dirname(file), path)) : path));
}

/** What the files of a folder import from outside it. */
function importsOf(folder: string, options = {}): string[] {
  const imports = files.filter((file) => layerOf(file) === folder).flatMap((file) => importsIn(file, options));
  return [...new Set(imports)].filter((path) => layerOf(path) !== folder).sort();
}

test("every folder has its place, and imports only from those before it", () => {
  expect([...new Set(files.map(layerOf))].sort()).toEqual([...LAYERS].sort());
  const upward = files.flatMap((file) =>
    importsIn(file)
      .filter((path) => isOurs(path) && LAYERS.indexOf(layerOf(path)) > LAYERS.indexOf(layerOf(file)))
      .map((path) => `${file} -> ${path}`),
  );
  expect(upward).toEqual([]);
});

test("no files import each other in a circle, even for types", () => {
  const imports = new Map(files.map((file) => [file, importsIn(file).filter(isOurs)]));
  // Whatever is left once every file that imports nothing has been taken away, again and again, lies on or above a circle.
  for (let before = 0; before !== imports.size; ) {
    before = imports.size;
    for (const [file, paths] of imports) if (!paths.some((path) => imports.has(path))) imports.delete(file);
  }
  expect([...imports.keys()]).toEqual([]);
});

test("the machines do no I/O and use no clock or randomness", () => {
  expect(importsOf("machines").filter((path) => path.startsWith("node:") && path !== "node:util")).toEqual([]);
  const impure =
    /\b(Date\.now|new Date\(\)|Math\.random|setTimeout|setImmediate|process\.|performance\.|await |fetch\()/;
  const sources = files.filter((file) => file.startsWith("machines/"));
  expect(sources.filter((file) => impure.test(readFileSync(join("src", file), "utf8")))).toEqual([]);
});

test("the actors know the ports, and none of their adapters", () => {
  const adapter = /^(store\/\w+\/|bus\/(nats|local)|ioredis|bullmq|libsql|pg$|@nats-io)/;
  expect(importsOf("actors").filter((path) => adapter.test(path))).toEqual([]);
});

test("no agent, trigger or feature touches a port", () => {
  const above = files.filter((file) => ["agent", "triggers", "features", "app"].includes(layerOf(file)));
  expect(above.filter((file) => /\.ports\b/.test(readFileSync(join("src", file), "utf8")))).toEqual([]);
});

test("the client imports nothing of Node's, directly or not, so it runs in a browser", () => {
  const reached = new Set(files.filter((file) => layerOf(file) === "client"));
  for (const file of reached) if (isOurs(file)) for (const path of importsIn(file, { types: false })) reached.add(path);
  expect([...reached].filter((path) => path.startsWith("node:"))).toEqual([]);
});
