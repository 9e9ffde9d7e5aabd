import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, realpathSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createClient } from "troupe-runtime/client";
import { strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { callerAt, REFUNDS, say, secret, tokenFor } from "../server/api.ts";
import { freePort } from "../support/servers.ts";
import { project } from "./program.ts";

async function provider(script) {
  const started = await strictProvider(script);
  onTestFinished(() => started.close());
  return { TEST_PROVIDER: started.url };
}

const failure = (words) => ({ code: 1, stderr: expect.stringMatching(words) });

test("the commands find a local dev, make their own tokens, and print no control codes", async () => {
  const hostile = "Done\u001b[2J\u001b]0;title\u0007\r\u009b31m\u202e now.";
  const { run, node, folder } = project(
    await provider([{ calls: [{ name: "refund", input: { orderId: "7" } }] }, hostile, hostile]),
  );
  expect(await run("sessions refunds")).toMatchObject(failure(/No `troupe dev` is running/));
  const dev = await node(["dev", "app.ts"]);
  expect(dev.output.stdout).toContain("chat refunds");
  expect(statSync(join(folder, ".troupe/secret")).mode & 0o777).toBe(0o600);

  expect((await run("send refunds r message Refund --wait")).stdout).toContain("[session waiting");
  expect((await run("show refunds r --role manager")).stdout).toMatch(/i3 \[approval pending\].*\n +can: approve/);
  const chat = await run("chat refunds r --role manager", { input: "/approve i3\r\nThanks\r\n" });
  expect(chat.code).toBe(0);
  expect(chat.stdout.match(/agent: Done now\.\n/g)).toHaveLength(2);
  const [text, json] = await Promise.all([run("show refunds r"), run("show refunds r --json")]);
  expect(chat.stdout + text.stdout + json.stdout).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  expect(JSON.parse(json.stdout).items.at(-1).view.text).toBe(hostile);

  await run('start orders o {"orderId":"7"}');
  const [topic, list, refused, token] = await Promise.all([
    run('send --topic order:7 shipped {"by":"post"} --role shop --json'),
    run("sessions refunds"),
    run("show refunds r --sub stranger --json"),
    run("token --role a,b --sub ann"),
  ]);
  expect(topic.stdout).toBe('{"delivered":1}\n');
  expect(list.stdout).toMatch(/^r +idle/m);
  expect([refused.code, JSON.parse(refused.stderr).error.code]).toEqual([1, "not_found"]);
  expect((await callerAt(dev.url, token.stdout.trim()).get("/v1/me")).body).toEqual({
    sub: "ann",
    tenant: "default",
    roles: ["a", "b"],
  });
  expect((await dev.stop("SIGTERM")).code).toBe(0);
});

test("an app anywhere gets the running copy of the package, and dev refuses what cannot work", async () => {
  const { run, node, folder } = project();
  const module = `import { defineApp, Problem } from "troupe-runtime";
    import "zod";
    export default defineApp({ agents: [], extensions: [{ name: "x", setUp(runtime) {
      runtime.list = () => { throw new Problem("not_possible", "Mine."); };
    } }] });
    export const welcome = async ({ token }) => "Token " + await token("user", "ann");`;
  mkdirSync(join(folder, "node_modules/troupe-runtime"), { recursive: true });
  writeFileSync(join(folder, "node_modules/troupe-runtime/index.js"), "throw new Error('another copy')");
  const [first] = await Promise.all(
    ["own.mjs", "own.ts"].map(async (name) => {
      writeFileSync(join(folder, name), `\uFEFF${module.replaceAll("\n", "\r\n")}`);
      const dev = await node(["dev", name], { env: { TROUPE_DATA: `${name}.data` } });
      const [, token] = /Token (\S+)/.exec(dev.output.stdout);
      expect((await callerAt(dev.url, token).get("/v1/lists/inbox")).body.detail).toBe("Mine.");
      return dev;
    }),
  );

  writeFileSync(join(folder, "empty.mjs"), "export default {};");
  writeFileSync(join(folder, "broken.mjs"), "\nthrow new Error('Oops');");
  expect(
    await Promise.all([
      run("dev own.mjs", { env: { TROUPE_DATA: "own.mjs.data" } }),
      run("dev own.mjs", { env: { TROUPE_PORT: new URL(first.url).port } }),
      run("dev none.ts"),
      run("dev empty.mjs"),
      run("dev broken.mjs"),
    ]),
  ).toMatchObject(
    [
      /Another Troupe runtime/,
      /is in use.*TROUPE_PORT/,
      /no file/,
      /export default defineApp/,
      /Oops.*broken.mjs:2/s,
    ].map(failure),
  );
  expect((await run("send x y z", { env: { TROUPE_DATA: "own.mjs.data" } })).stderr).toMatch(/no such agent/);
});

test("after kill -9 in the middle of a token, a watcher gets a reset and then exactly one ending", async () => {
  const env = await provider([{ text: "The first try", fault: "stall", afterTokens: 2 }, "The second try"]);
  const { node } = project({ ...env, TROUPE_JWT_SECRET: secret, TROUPE_PORT: String(await freePort()) });
  const dev = await node(["dev", "app.ts"]);
  const session = createClient({ url: dev.url, token: await tokenFor("customer") }).session("refunds", "r");
  await session.send(say("Hello"));
  const live = session.watch();
  onTestFinished(() => live.close());
  const texts = new Set();
  live.store.subscribe(({ context }) => texts.add(context.texts.map(({ text }) => text).join("|")));
  const { seq } = (await live.until((state) => state.texts[0]?.text === "The first ")).session;

  await dev.stop("SIGKILL");
  await live.until(({ status }) => status === "reconnecting");
  await node(["dev", "app.ts"]);
  const { events } = await callerAt(dev.url, tokenFor("customer")).stream(REFUNDS, { "last-event-id": String(seq) });
  const ended = await live.until((state) => state.session.state === "idle");
  await expect.poll(() => events.at(-1)?.data.state).toBe("idle");

  expect(events[0].event).toBe("reset");
  expect(events.flatMap(({ data }) => data.items ?? []).map(({ view }) => view.text)).toEqual(["The second try"]);
  expect([ended.texts, ended.session.items.map(({ view }) => view.text)]).toEqual([[], ["Hello", "The second try"]]);
  expect([...texts].filter((text) => !"The first ".startsWith(text) && !"The second try".startsWith(text))).toEqual([]);
});

test("init writes an app that compiles, passes its test and does what its welcome says", async () => {
  const { run, node, folder } = project();
  expect((await run("init made")).stdout).toContain("cd made");
  expect(await run("init made")).toMatchObject(failure(/already has app.ts/));
  const made = join(folder, "made");
  const { dependencies, devDependencies } = JSON.parse(readFileSync(join(made, "package.json"), "utf8"));
  mkdirSync(join(made, "node_modules/@types"), { recursive: true });
  for (const name of Object.keys({ ...dependencies, ...devDependencies })) {
    symlinkSync(
      name === "troupe-runtime" ? resolve(".") : resolve("node_modules", name),
      join(made, "node_modules", name),
    );
  }
  expect(spawnSync(resolve("node_modules/.bin/tsc"), { cwd: made, encoding: "utf8" })).toMatchObject({
    stdout: "",
    status: 0,
  });
  const tested = await run("app.test.ts", { cwd: "made", program: resolve("node_modules/.bin/jiti") });
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringContaining("pass 1") });

  const { output } = await node(["dev", "app.ts"], { cwd: "made" });
  let last = "";
  for (const [line] of output.stdout.matchAll(/^ +node .* (send|show) .*$/gm)) {
    last = spawnSync("sh", ["-c", line], { cwd: made, encoding: "utf8", env: { PATH: process.env.PATH } }).stdout;
  }
  expect(last).toContain("agent: Order 7 was refunded.");
});

test("init adds to a project that is there, and takes the package from where that project got it", async () => {
  const { run, folder } = project();
  rmSync(join(folder, "app.ts"));
  const manifest = { name: "mine", scripts: { dev: "mine" }, dependencies: { "troupe-runtime": "file:troupe.tgz" } };
  writeFileSync(join(folder, "package.json"), `\uFEFF${JSON.stringify(manifest)}`);
  writeFileSync(join(folder, "Dockerfile"), "FROM mine");
  await run("init below");
  await run("init");
  expect(readFileSync(join(folder, "Dockerfile"), "utf8")).toBe("FROM mine");
  expect(readFileSync(join(folder, "below/Dockerfile"), "utf8")).toContain('CMD ["serve", "app.ts"]');
  for (const name of [".gitignore", ".dockerignore"])
    expect(readFileSync(join(folder, "below", name), "utf8")).toContain(".env");
  const read = (path) => JSON.parse(readFileSync(join(folder, path, "package.json"), "utf8"));
  expect(read(".")).toMatchObject({ ...manifest, scripts: { dev: "mine", test: "jiti app.test.ts" } });
  expect(read("below").dependencies["troupe-runtime"]).toBe(`file:${join(realpathSync(folder), "troupe.tgz")}`);
});
