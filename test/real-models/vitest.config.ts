import { defineConfig } from "vitest/config";
import base from "../../vitest.config.ts";

// These need llama.cpp and Ollama, so `npm run test:models` runs them and `npm test` does not.
export default defineConfig({
  ...base,
  test: {
    ...base.test,
    include: ["test/real-models/*.check.ts"],
    projects: undefined,
    hookTimeout: 900_000,
    maxWorkers: 1,
  },
});
