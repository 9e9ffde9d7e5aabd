import { exec, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { createClient } from "troupe-runtime/client";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { hospital } from "../../examples/discharge/hospital.ts";
import { signToken } from "../../src/server/keys.ts";
import { until } from "../support/servers.ts";

const JITI = "node_modules/jiti/lib/jiti-cli.mjs";

describe("the local cluster of three nodes", () => {
  const cluster = spawn(process.execPath, [JITI, "examples/cluster/start.ts"], {
    env: { ...process.env, OPENAI_API_KEY: "" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  let printed = "";
  cluster.stdout.on("data", (text) => (printed += text));
  let nodes = [];
  let env = {};
  let token = "";

  beforeAll(async () => {
    await until("the cluster is up", () => printed.includes("Ctrl-C") || cluster.exitCode !== null);
    if (cluster.exitCode !== null) throw new Error("The cluster did not start. It needs a current `npm run build`.");
    nodes = [...printed.matchAll(/Node (\S+) is process (\d+)/g)].map(([, url, pid]) => ({ url, pid: Number(pid) }));
    env = Object.fromEntries(
      /export (REDIS_URL.*)/
        .exec(printed)[1]
        .split(" ")
        .map((setting) => setting.split("=")),
    );
    token = await signToken({ sub: "nurse", roles: ["nurse"] }, { secret: env.TROUPE_JWT_SECRET });
    vi.stubEnv("HOSPITAL_DATA", env.HOSPITAL_DATA);
  });
  afterAll(async () => {
    if (cluster.kill("SIGTERM")) await once(cluster, "exit");
  });

  const through = (node, session) => createClient({ url: nodes[node].url, token }).session("discharge", session);
  const proposalIn = (view) => view?.items.find(({ kind }) => kind === "proposal");

  /** Runs one of the printed commands as a reader would, after the two that export settings. */
  function runPrinted(word) {
    const commands = printed
      .split("\n")
      .filter((line) => line.startsWith("  export") || (line.startsWith("  ") && line.includes(word)));
    return promisify(exec)(commands.join(" && "));
  }

  test("a lab from the plain NATS client invalidates a proposal that is watched through another node", async () => {
    await runPrinted(" send ");
    const watch = through(1, "demo").watch();
    onTestFinished(() => watch.close());
    await watch.until(({ session }) => proposalIn(session)?.state === "pending");
    await runPrinted("lab.ts");
    const { session: view } = await watch.until(({ session }) => proposalIn(session).state !== "pending");
    expect(proposalIn(view)).toMatchObject({ state: "invalidated", can: [] });
    await expect(through(2, "demo").send({ type: "approve", item: proposalIn(view).id })).rejects.toThrow(
      /blood culture/,
    );
    expect(hospital.discharges("42")).toEqual([]);
  });

  test("with the lab held back in JetStream, the precondition still stops the discharge", async () => {
    const nats = await connect({ servers: env.NATS_URL });
    onTestFinished(() => nats.close());
    const { consumers, streams } = await jetstreamManager(nats);
    const waiting = async () => (await streams.info("TROUPE_IN")).state.messages;
    const proposal = proposalIn(
      await through(0, "held").ask({ type: "message", data: { text: "Can patient 43 go home?" } }),
    );
    const [reader] = await consumers.list("TROUPE_IN").next();
    await consumers.update("TROUPE_IN", reader.name, { filter_subject: "troupe.in.nobody.>" });

    hospital.fileLab("43", { test: "blood culture", result: "positive" });
    await promisify(execFile)(process.execPath, [JITI, "examples/cluster/lab.ts", "43", "blood culture", "positive"], {
      env,
    });
    const view = await through(1, "held").ask({ type: "approve", item: proposal.id });

    expect(await waiting()).toBe(1);
    expect(proposalIn(view)).toMatchObject({
      state: "invalidated",
      view: { reason: expect.stringMatching(/did not consider/) },
    });
    expect(hospital.discharges("43")).toEqual([]);
    await consumers.delete("TROUPE_IN", reader.name);
    await expect.poll(waiting).toBe(0);
  });

  test("callers see no error and lose nothing while one node is drained and another is killed", async () => {
    let attempts = 0;
    const balanced = (path, init) => fetch(nodes[attempts++ % nodes.length].url + path, init);
    const client = createClient({ url: "", token, fetch: balanced });
    const sent = Array(16).fill(0);
    let stopping = false;
    const callers = sent.map(async (_, n) => {
      const session = client.session("discharge", `busy-${n}`);
      while (!stopping) {
        await session.ask({ type: "message", data: { text: "Hello" } }, { limit: 1 });
        sent[n]++;
      }
      const { items } = await session.view({ limit: 1000 });
      return items.filter(({ view }) => view.text === "Hello").length;
    });
    const everyCallerMoves = () => {
      const before = [...sent];
      return until("every caller is served", () => sent.every((count, n) => count > before[n] + 1));
    };
    await everyCallerMoves();
    for (const signal of ["SIGTERM", "SIGKILL"]) {
      process.kill(nodes.shift().pid, signal);
      await everyCallerMoves();
    }
    stopping = true;
    expect(await Promise.all(callers)).toEqual(sent);
  });
});
