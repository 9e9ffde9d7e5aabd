import type { StageOptions } from "troupe-runtime/testing";
import { afterAll } from "vitest";
import { freshNamespace, type Servers, startServers } from "./cluster-ports.ts";

let starting: Promise<Servers> | undefined;

afterAll(async () => (await starting)?.stop());

/** Ports on real Redis and NATS servers, which a test file starts once, in a namespace of the test's own. */
export async function clusterPorts(adapters: string): Promise<StageOptions["ports"]> {
  starting ??= startServers(adapters === "redis-cluster" ? "cluster" : "single");
  const servers = await starting;
  const namespace = freshNamespace();
  return () => servers.open({ namespace, roles: ["api", "actors", "workers"] });
}
