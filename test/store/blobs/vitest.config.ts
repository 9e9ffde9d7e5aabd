import { defineConfig } from "vitest/config";
import base from "../../../vitest.config.ts";

// This needs an S3 server from conda-forge, so `npm run test:s3` runs it and `npm test` does not.
export default defineConfig({
  ...base,
  test: { ...base.test, include: ["test/store/blobs/*.check.ts"], projects: undefined },
});
