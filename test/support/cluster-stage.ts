import type { StageOptions } from "troupe-runtime/testing";
import { afterAll } from "vitest";
import { freshNamespace, type Servers, startServers } from "./cluster-ports.ts";

let starting: Promise<Servers> | undefined;

afterAll(async () => (await starting)?.stop());

/** Ports on a real store and NATS server, which a test file starts once, in a namespace of the test's own. */
export async function clusterPorts(adapters: string): Promise<StageOptions["ports"]> {
  starting ??= startServers(adapters === "redis-cluster" ? "cluster" : adapters === "postgres" ? "postgres" : "single");
  const servers = await starting;
  const namespace = freshNamespace();
  return () => servers.open({ namespace, roles: ["api", "actors", "workers"] });
}
