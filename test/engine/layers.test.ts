import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((file) => /\.tsx?$/.test(file));

/** What the files of a folder import: packages by name, and our own files by their path under src/. */
function importsOf(folder: string, { types = true } = {}): string[] {
  const imports = files
    .filter((file) => file.startsWith(`${folder}/`))
    .flatMap((file) =>
      [...readFileSync(join("src", file), "utf8").matchAll(/^(?:import|export)( type)? [^;]*?from "([^"]+)";/gm)]
        .filter(([, typeOnly]) => types || !typeOnly)
        .map(([, , path]) => (path.startsWith(".") ? relative("src", join("src", dirname(file), path)) : path)),
    );
  return [...new Set(imports)].filter((path) => !path.startsWith(`${folder}/`)).sort();
}

test("the machines do no I/O and use no clock or randomness", () => {
  expect(importsOf("machines")).toEqual(["ms", "xstate", "zod"]);
  const impure = /\b(Date\.now|new Date|Math\.random|setTimeout|setImmediate|process\.|performance\.|await |fetch\()/;
  const sources = files.filter((file) => file.startsWith("machines/"));
  expect(sources.filter((file) => impure.test(readFileSync(join("src", file), "utf8")))).toEqual([]);
});

test("the SDK is written on the engine's public API alone", () => {
  expect(importsOf("sdk").filter((path) => path.endsWith(".ts"))).toEqual(["engine.ts", "models/model.ts"]);
});

test("the actors know the ports, and none of their adapters", () => {
  const known =
    /^(machines\/|node:|store\/(store|slot|reader|writer|packing)\.ts|bus\/(bus|outlet)\.ts|effects\/queue\.ts)/;
  expect(importsOf("actors").filter((path) => !known.test(path))).toEqual([]);
});

test("the client takes only types from the rest, so it runs in a browser", () => {
  expect(
    importsOf("client", { types: false }).filter((path) => path.endsWith(".ts") || path.startsWith("node:")),
  ).toEqual([]);
});
