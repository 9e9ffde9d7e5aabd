import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, onTestFinished } from "vitest";
import { openEmbedded } from "../../src/runtime/embedded.ts";
import { idleHost } from "../support/cluster-ports.ts";
import { busSuite } from "./bus-suite.ts";
import { queueSuite } from "./queue-suite.ts";
import { storeSuite } from "./store-suite.ts";

async function open() {
  const data = mkdtempSync(join(tmpdir(), "troupe-ports-"));
  const ports = await openEmbedded({ data });
  await ports.ownership.start(idleHost);
  onTestFinished(async () => {
    for (const port of [ports.ownership, ports.queue, ports.bus, ports.store]) await port.close();
    rmSync(data, { recursive: true });
  });
  return ports;
}

describe("on SQLite, in one process", () => {
  const openPair = async () => Array(2).fill(await open());
  storeSuite(open);
  busSuite(openPair);
  queueSuite(openPair);
});
