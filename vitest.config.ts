import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string): string => fileURLToPath(new URL(`src/${path}`, import.meta.url));

/** The behaviour suite runs again on each of these. `redis-cluster` is a three-master Redis Cluster. */
const adapters = ["reload", "cluster", "redis-cluster", "postgres"];

export default defineConfig({
  resolve: {
    alias: [
      { find: /^troupe-runtime$/, replacement: source("index.ts") },
      { find: /^troupe-runtime\/engine$/, replacement: source("engine.ts") },
      { find: /^troupe-runtime\/react$/, replacement: source("client/react/index.ts") },
      { find: /^troupe-runtime\/(client|testing)$/, replacement: source("$1/index.ts") },
    ],
  },
  test: {
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 20 } },
    projects: [
      { extends: true, test: { name: "main", include: ["test/**/*.test.ts"] } },
      ...adapters.map((name) => ({
        extends: true as const,
        test: { name, include: ["test/**/*.behaviour.test.ts"], env: { TROUPE_TEST_ADAPTERS: name } },
      })),
    ],
  },
});
