import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../cli/program.ts";
import { skillText } from "../support/skills-and-mcp.ts";

const server = (tool) => `
  import { McpServer } from "${import.meta.resolve("@modelcontextprotocol/server")}";
  import { serveStdio } from "${import.meta.resolve("@modelcontextprotocol/server/stdio")}";
  serveStdio(() => {
    const server = new McpServer({ name: "s", version: "1" });
    server.registerTool("${tool}", {}, () => ({ content: [] }));
    return server;
  });`;

const app = `
  import { defineAgent, defineApp, fileChange } from "troupe-runtime";
  import { scriptedModel } from "troupe-runtime/testing";
  const program = (more) => ({ command: process.execPath, listTimeout: "30s", tools: { "*": {} }, ...more });
  const agent = defineAgent({
    name: "a",
    instructions: "Help.",
    model: scriptedModel(({ instructions, tools }) => instructions + tools.map(({ name }) => name)),
    skills: ["./own", "./both"],
    triggers: { scans: fileChange({ path: "./own", instruction: "File it." }) },
    mcp: {
      own: program({ args: ["own/server.mjs", "."] }),
      both: program({ args: ["both/server.mjs"] }),
      within: program({ args: ["server.mjs"], cwd: "own" }),
    },
  });
  export default defineApp({ agents: [agent] });`;

test("relative paths are found beside the app, unless the working directory has them", async () => {
  const { folder, node, run } = project();
  const files = {
    "far/app.mjs": app,
    "far/own/SKILL.md": skillText("beside"),
    "far/own/server.mjs": server("beside"),
    "far/both/SKILL.md": skillText("hidden"),
    "far/both/server.mjs": server("hidden"),
    "both/SKILL.md": skillText("here"),
    "both/server.mjs": server("here"),
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  await node(["dev", "far/app.mjs"]);

  const { stdout } = await run(["send", "a", "one", "message", '{"text":"Hi"}', "--wait", "--json"]);

  expect(stdout).toMatch(/About beside.*About here.*own__beside,both__here,within__beside/s);
});
