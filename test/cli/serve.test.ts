import { strictProvider } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { callerAt, REFUNDS, say, secret, tokenFor } from "../server/api.ts";
import { startNats, startRedis } from "../support/servers.ts";
import { project } from "./program.ts";

test("serve and doctor name what is missing", async () => {
  const { run } = project();
  const results = await Promise.all([
    run("serve app.ts"),
    run("serve app.ts --roles api,cooks"),
    run("serve app.ts --roles workers", { env: { TROUPE_DRAIN_TIMEOUT: "60" } }),
    run("doctor"),
  ]);
  expect(results.map(({ code }) => code)).toEqual([1, 1, 1, 1]);
  expect(results.map(({ stdout, stderr }) => stdout + stderr)).toEqual(
    [/no key/, /api, actors, workers/, /needs a unit/, /fail +tokens.*REDIS_URL/s].map((words) =>
      expect.stringMatching(words),
    ),
  );
});

test("a worker serves only probes and finishes its effect on SIGTERM, and readiness follows Redis", async () => {
  let answer: (text: string) => void;
  const script = () =>
    new Promise((resolve) => {
      answer = resolve;
    });
  const [redis, nats, provider] = await Promise.all([startRedis(), startNats(), strictProvider(script)]);
  onTestFinished(() => Promise.all([redis.stop(), nats.stop(), provider.close()]));
  const { node, run } = project({ REDIS_URL: redis.url, NATS_URL: nats.url, TEST_PROVIDER: provider.url });
  const env = { TROUPE_JWT_SECRET: secret };
  const [api, worker] = await Promise.all([
    node(["serve", "app.ts", "--roles", "api,actors"], { env }),
    node(["serve", "app.ts", "--roles", "workers"]),
  ]);
  const status = async ({ url }, path) => (await callerAt(url, tokenFor("customer")).get(path)).status;
  for (const each of [api, worker]) await expect.poll(() => status(each, "/readyz")).toBe(200);
  const paths = ["/healthz", "/metrics", "/v1/me", "/"];
  expect(await Promise.all(paths.map((path) => status(worker, path)))).toEqual([200, 200, 404, 404]);
  expect((await run("doctor", { env })).code).toBe(0);

  const customer = callerAt(api.url, tokenFor("customer"));
  await expect
    .poll(async () => (await customer.send(REFUNDS, say("Hello"), { "idempotency-key": "k" })).status)
    .toBe(200);
  await expect.poll(() => answer).toBeDefined();
  const exited = worker.stop("SIGTERM");
  await expect.poll(() => status(worker, "/readyz")).toBe(503);
  answer("Finished.");
  const { code, stderr } = await exited;
  expect(code).toBe(0);
  expect(
    stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).msg),
  ).toContain("The node is draining");
  const remote = { TROUPE_URL: api.url, TROUPE_TOKEN: await tokenFor("customer") };
  expect((await run("show refunds r", { env: remote })).stdout).toContain("agent: Finished.");

  await redis.kill();
  await expect.poll(() => status(api, "/readyz")).toBe(503);
  expect(await status(api, "/healthz")).toBe(200);
});
