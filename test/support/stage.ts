import { createStage, type Stage, type StageOptions } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { clusterPorts } from "./cluster-stage.ts";

/** Which adapters the behaviour suite runs on: embedded, reload, cluster, redis-cluster or postgres. */
const adapters = process.env.TROUPE_TEST_ADAPTERS ?? "embedded";

/** A stage on the adapters under test, closed when the test ends. */
export async function stage(app: Parameters<typeof createStage>[0], options: StageOptions = {}): Promise<Stage> {
  const ports = ["embedded", "reload"].includes(adapters) ? undefined : await clusterPorts(adapters);
  const started = await createStage(app, { reload: adapters === "reload", ports, ...options });
  onTestFinished(() => started.close());
  return started;
}
