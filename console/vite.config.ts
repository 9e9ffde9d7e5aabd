import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

const source = (path: string): string => fileURLToPath(new URL(`../src/${path}`, import.meta.url));

export default defineConfig({
  base: "./",
  resolve: {
    alias: {
      "troupe-runtime/client": source("client/index.ts"),
      "troupe-runtime/react": source("client/react/index.ts"),
    },
  },
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    // The content security policy admits fonts only as files.
    assetsInlineLimit: 0,
    // Libraries mark modules "use client", which means nothing in a bundle for the browser alone.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    license: { fileName: "licenses.md" },
  },
  server: { proxy: { "^/(v1|console)/": process.env.TROUPE_URL ?? "http://127.0.0.1:7700" } },
});
