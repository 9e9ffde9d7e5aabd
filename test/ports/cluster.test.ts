import { afterAll, afterEach, beforeAll, describe } from "vitest";
import { freshNamespace, idleHost, type Servers, startServers } from "../support/cluster-ports.ts";
import { until } from "../support/servers.ts";
import { busSuite } from "./bus-suite.ts";
import { queueSuite } from "./queue-suite.ts";
import { storeSuite } from "./store-suite.ts";

describe.each([
  ["one Redis", "single"],
  ["Redis Cluster", "cluster"],
  ["PostgreSQL", "postgres"],
] as const)("on %s, NATS and BullMQ", (_, topology) => {
  let servers: Servers;
  beforeAll(async () => {
    servers = await startServers(topology);
  });
  afterEach(() => servers.closeNodes());
  afterAll(() => servers.stop());

  storeSuite(async () => {
    const ports = await servers.open({ namespace: freshNamespace(), shards: 16 });
    await ports.ownership.start(idleHost);
    await until("the node holds every shard", () => ports.ownership.settled);
    return ports;
  });

  const openPair = () => {
    const namespace = freshNamespace();
    return Promise.all([servers.open({ namespace }), servers.open({ namespace })]);
  };
  queueSuite(openPair);
  if (topology === "single") busSuite(openPair);
});
