/** How long recall takes over one person's 10,000 lessons: the check against the store, the ranking and the fitting. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Library, libraryService } from "../src/features/lessons/library.ts";
import { defineAgent, defineApp, lessonsOf, startRuntime } from "../src/index.ts";
import { scriptedModel } from "../src/testing/index.ts";

const LESSONS = 10_000;
const QUERIES = 1_000;
const VOCABULARY = 8_000;

let seed = 1;
function random(): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}

/** Word frequencies follow Zipf's law, as a language's do, so the commonest words are in most lessons. */
const sentence = (words: number): string =>
  Array.from({ length: words }, () => `w${Math.floor(VOCABULARY ** random()).toString(36)}`).join(" ");

const app = defineApp({
  agents: [defineAgent({ name: "a", model: scriptedModel([]), instructions: "", lessons: true })],
});
const data = mkdtempSync(join(tmpdir(), "troupe-recall-"));
const person = { sub: "person", tenant: "default", roles: ["user"] };
let runtime = await startRuntime(app, { data });

async function recallMs(query: string): Promise<number> {
  const started = performance.now();
  const found = await (runtime.use(libraryService("a")) as Library).recall([person], query);
  if (found.length === 0) throw new Error("Nothing was recalled.");
  return performance.now() - started;
}

try {
  for (let count = 0; count < LESSONS; count++) await lessonsOf(runtime, person, "a").add(sentence(15));
  await runtime.close();
  runtime = await startRuntime(app, { data });
  const coldMs = await recallMs(sentence(20));
  const lessons = (await lessonsOf(runtime, person, "a").list()).length;
  console.log(JSON.stringify({ workload: "first recall on a node", lessons, ms: Math.round(coldMs) }));
  for (const words of [3, 20, 500]) {
    const times: number[] = [];
    for (let count = 0; count < QUERIES; count++) times.push(await recallMs(sentence(words)));
    times.sort((a, b) => a - b);
    const at = (share: number): number => Number(times[Math.floor(QUERIES * share)]?.toFixed(2));
    console.log(JSON.stringify({ workload: "recall", lessons, queryWords: words, p50Ms: at(0.5), p99Ms: at(0.99) }));
  }
} finally {
  await runtime.close();
  rmSync(data, { recursive: true, force: true });
}
