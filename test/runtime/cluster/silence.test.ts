import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { SILENCE_MS } from "../../../src/store/silence.ts";
import { startServers } from "../../support/cluster-ports.ts";

test("a node that stalls keeps its connections, and gives up those to a server that does", async () => {
  const all = await Promise.all((["single", "cluster", "postgres"] as const).map(startServers));
  onTestFinished(async () => void (await Promise.all(all.map((servers) => servers.stop()))));
  const nodes = await Promise.all(all.map((servers) => servers.open({ shards: 1 })));
  const signal = (name) => {
    const [redis, cluster, postgres] = all.map(({ store }) => store);
    for (const { pid } of [redis, ...cluster.servers]) process.kill(pid, name);
    postgres.signal(name);
  };
  const read = async () =>
    (await Promise.allSettled(nodes.map(({ store }) => store.load({ key: "a", shard: 0 })))).map(
      ({ status }) => status,
    );

  signal("SIGSTOP");
  const duringStall = read();
  // The reads leave, and their replies then arrive while this process stands still.
  await sleep(50);
  signal("SIGCONT");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SILENCE_MS + 200);
  expect(await duringStall).toEqual(["fulfilled", "fulfilled", "fulfilled"]);

  signal("SIGSTOP");
  const unanswered = await read();
  signal("SIGCONT");
  expect(unanswered).toEqual(["rejected", "rejected", "rejected"]);
});
