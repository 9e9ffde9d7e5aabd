import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Logger } from "pino";
import { systemClock } from "../../actors/clock.ts";
import type { Ports } from "../../actors/ports.ts";
import { NatsBus } from "../../bus/nats.ts";
import { connectNats } from "../../bus/nats-connection.ts";
import type { ClusterQueue } from "../../effects/bullmq.ts";
import type { Backend, BackendOptions } from "./backend.ts";
import { LeasedOwnership } from "./ownership.ts";
import { type ClusterSettings, DEFAULT_NAMESPACE, storeProblem } from "./settings.ts";
import type { LeaseTiming } from "./silence.ts";
import { Streams } from "./streams.ts";

const LEASES_CHANGED = "cluster:leases";
/** How long a node may be cut off from NATS before its shards move to nodes that are not. */
const CUT_OFF_MS = 3000;

export interface ClusterOptions extends ClusterSettings {
  readonly roles: readonly string[];
  readonly logger: Logger;
  /** The app's version. Shards move to the nodes that run the newest. */
  readonly version?: number;
  readonly timing?: LeaseTiming;
}

export interface ClusterPorts extends Ports {
  readonly queue: ClusterQueue;
  readonly ownership: LeasedOwnership;
  readonly outlet: Streams;
  /** Why this node cannot do its work now; empty when it can. */
  problems(): string[];
  /** Closes all four ports. */
  close(): Promise<void>;
}

/** Connects one node to its store and to NATS. It refuses a store that could lose acknowledged writes. */
export async function openCluster(options: ClusterOptions): Promise<ClusterPorts> {
  const opened: { close(): unknown }[] = [];
  const keep = <T extends { close(): unknown }>(part: T): T => {
    opened.push(part);
    return part;
  };
  const close = async (): Promise<void> => {
    for (const part of opened.splice(0).reverse()) await part.close();
  };

  try {
    const { natsUrl, namespace = DEFAULT_NAMESPACE, roles, version, timing } = options;
    const node = `${hostname().replace(/[^\w-]/g, "-")}-${randomBytes(5).toString("hex")}`;
    const logger = options.logger.child({ node });
    const { store, leases, queue, ...backend } = await openBackend({ ...options, namespace, node, logger, keep });
    const nats = await connectNats(natsUrl, node, options.natsCredentials);
    const bus = keep(new NatsBus(nats, namespace, node, logger));
    const ownership = keep(
      new LeasedOwnership({
        node,
        roles,
        version,
        timing,
        shards: store.shards,
        leases,
        clock: systemClock,
        reachable: () => Date.now() - (bus.downSince ?? Date.now()) < CUT_OFF_MS,
        announce: () => bus.publish(LEASES_CHANGED, node),
        onError: (error) => logger.debug({ err: error }, "A lease could not be renewed or fenced"),
      }),
    );
    await bus.subscribe(LEASES_CHANGED, (sender) => sender !== node && ownership.refresh());

    const problems = (): string[] => [
      ...backend.problems(),
      ...(bus.downSince === undefined ? [] : ["NATS is unreachable."]),
      ...(ownership.leased ? [] : ["This node holds no lease."]),
    ];
    const outlet = new Streams(nats, namespace, options.natsReplicas);
    return { node, store, bus, queue, ownership, outlet, problems, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** A node loads only the driver that it uses. */
async function openBackend(options: BackendOptions): Promise<Backend> {
  const problem = storeProblem(options);
  if (problem) throw new Error(problem);
  const { postgresUrl, redisUrl = "" } = options;
  if (postgresUrl) return (await import("./backend-postgres.ts")).openPostgresBackend(postgresUrl, options);
  return (await import("./backend-redis.ts")).openRedisBackend(redisUrl, options);
}
