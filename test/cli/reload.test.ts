import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "troupe-runtime/client";
import { expect, test } from "vitest";
import { secret, tokenFor } from "../server/api.ts";
import { project } from "./program.ts";

const appSource = (words, extensions = "") => `
import { defineApp, defineSession } from "troupe-runtime";
import { z } from "zod";
import { word } from "./${words}";

const counter = defineSession({
  name: "counter",
  roles: { user: { sessions: "own", start: true } },
  state: z.object({ count: z.number().default(0) }),
  events: { add: { from: ["user"] } },
  on: {
    add(step) {
      step.setState({ count: step.state.count + 1 });
      step.reply([word, greeting, step.state.count]);
    },
  },
});
const greeting = process.env.GREETING + process.env.FIXED;
export default defineApp({ agents: [counter], extensions: [${extensions}] });
`;

test.for([
  ["app.ts", "words.ts"],
  ["app.mjs", "words.mjs"],
])("dev reloads %s with its sessions, and outlives a broken save", async ([app, words]) => {
  const { folder, node, run } = project({ FIXED: "!" });
  const write = (name, text) => writeFileSync(join(folder, name), text);
  write(app, appSource(words));
  write(words, 'export const word = "one";');
  const settings = `TROUPE_JWT_SECRET="${secret}"\nFIXED=ignored\n`;
  write(".env", `${settings}GREETING=hello`);
  const dev = await node(["dev", app]);
  const session = createClient({ url: dev.url, token: await tokenFor("user") }).session("counter", "a");
  const add = async () => (await session.send({ type: "add" })).reply;
  async function save(name, text, printed) {
    dev.output.stderr = "";
    write(name, text);
    await expect.poll(() => dev.output.stderr).toMatch(printed);
  }
  expect(await add()).toEqual(["one", "hello!", 1]);

  await save(words, 'export const word = "two";', /Reloaded/);
  expect(await add()).toEqual(["two", "hello!", 2]);
  await save(app, appSource(`new-${words}`), /did not load.*goes on running/s);
  await save(`new-${words}`, "export const = ;", /did not load.*goes on running/s);
  expect(await add()).toEqual(["two", "hello!", 3]);
  await save(`new-${words}`, 'export const word = "three";', /Reloaded/);
  await save(".env", `${settings}GREETING=hi`, /Reloaded/);
  await save(app, appSource(words, '{ name: "x", setUp() { throw new Error("No start."); } }'), /No start/);
  expect(await add()).toEqual(["three", "hi!", 4]);

  expect((await run("sessions counter")).stdout).toMatch(/^a /m);
  expect((await dev.stop("SIGTERM")).code).toBe(0);
});
