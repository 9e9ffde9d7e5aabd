import { defineConfig } from "vitest/config";
import base from "../../vitest.config.ts";

// These need Helm and Kubernetes programs, so deploy/check runs them and `npm test` does not.
export default defineConfig({
  ...base,
  test: { ...base.test, include: ["test/deploy/*.check.ts"], projects: undefined },
});
