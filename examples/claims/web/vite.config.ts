import { defineConfig } from "vite";

export default defineConfig({
  logLevel: "error",
  build: { outDir: "../../../.cache/claims", emptyOutDir: true },
});
