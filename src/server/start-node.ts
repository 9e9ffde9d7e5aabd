import { type Logger, pino } from "pino";
import type { App } from "../runtime/runtime.ts";
import { NODE_ROLES, type Runtime, type RuntimeOptions } from "../runtime/runtime.ts";
import type { Environment } from "./keys.ts";
import { nodeSettings } from "./node-settings.ts";

export interface NodeOptions extends Pick<RuntimeOptions, "roles" | "queues" | "extensions"> {
  /** The default writes JSON lines to standard error, at `TROUPE_LOG_LEVEL`. */
  readonly logger?: Logger;
  /** The cluster's variables, such as `NATS_URL`. The default is `process.env`. */
  readonly env?: Environment;
}

export interface ClusterNode {
  /** Its `close` hands the node's sessions over, and waits for its running effects. */
  readonly runtime: Runtime;
  /** Why the node should get no requests now. Pass it to `serve` or `createHandler`, for `/readyz`. */
  problems(): string[];
}

/**
 * Runs an app as one node of a cluster inside this process, as `troupe serve` does. It opens no port.
 *
 * @example
 * const { runtime, problems } = await startNode(app, { roles: ["api"] });
 * const handler = createHandler(runtime, { authenticate, problems });
 */
export async function startNode(app: App, { env = process.env, ...options }: NodeOptions = {}): Promise<ClusterNode> {
  const { roles = NODE_ROLES, logger = pino({ level: env.TROUPE_LOG_LEVEL || "warn" }, process.stderr) } = options;
  if (roles.length === 0 || roles.some((role) => !NODE_ROLES.includes(role)))
    throw new Error(`\`roles\` takes one or more of ${NODE_ROLES.join(", ")}.`);
  const [{ startClusterNode }, { clusterSettings }] = await Promise.all([
    import("../runtime/cluster/node.ts"),
    import("../runtime/cluster/settings.ts"),
  ]);
  const { runtime, problems } = await startClusterNode({
    ...nodeSettings(env),
    ...options,
    app,
    logger,
    settings: clusterSettings(env),
  });
  return { runtime, problems };
}
