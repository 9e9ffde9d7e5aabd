import type { Logger } from "pino";
import type { App, NodeExtension } from "../runtime.ts";
import { NODE_ROLES, Runtime, type RuntimeOptions } from "../runtime.ts";
import { Ingress } from "./ingress.ts";
import { type ClusterPorts, openCluster } from "./open.ts";
import { versionOnRoster } from "./roster.ts";
import { type ClusterSettings, clusterSettings } from "./settings.ts";
import { StreamReader } from "./stream-reader.ts";
import { streamsService } from "./streams.ts";

/** Whoever holds this shard also reads the inbound stream. */
const READER_SHARD = 0;

export interface ClusterNodeOptions extends RuntimeOptions {
  readonly app: App;
  readonly logger: Logger;
  /** The default is what the environment variables say. */
  readonly settings?: ClusterSettings;
}

export interface RunningNode {
  /** Its `close` drains the node. */
  readonly runtime: Runtime;
  readonly ports: ClusterPorts;
  /** Why the node should get no requests now; empty when it is ready. */
  problems(): string[];
}

/** Runs an app as one node of a cluster. */
export async function startClusterNode(options: ClusterNodeOptions): Promise<RunningNode> {
  const { app, logger, roles = NODE_ROLES, settings = clusterSettings(process.env), extensions = [] } = options;
  const kinds = app.agents.flatMap((agent) => [...agent.kinds.values()]);
  const version = kinds.reduce((sum, kind) => sum + kind.version - 1, app.agents.length);
  const ports = await openCluster({ ...settings, roles, version: versionOnRoster(version), logger });
  const runtime = await Runtime.start(app, ports, { ...options, extensions: [...extensions, ingress(ports, logger)] });
  const problems = (): string[] => [
    ...(runtime.closing ? ["The node is draining."] : []),
    ...ports.problems(),
    ...(ports.ownership.nodes().some(({ hosting }) => hosting) ? [] : ["No node with the actors role is running."]),
  ];
  return { runtime, ports, problems };
}

function ingress({ outlet: streams, ownership }: ClusterPorts, logger: Logger): NodeExtension {
  const available = streams.nats.info?.jetstream === true;
  return {
    name: "troupe.jetstream",
    async setUp({ app }, provide) {
      provide(streamsService, streams);
      if (available) await Promise.all([streams.ensure("in"), streams.ensure("out")]);
      else if (app.natsRoles.length > 0) {
        throw new Error("The app has natsRoles, but NATS runs without JetStream. Start it with --jetstream.");
      }
    },
    start(runtime) {
      if (!available || !runtime.roles.includes("actors")) return undefined;
      const fence = (): string | undefined => ownership.fence(READER_SHARD);
      const reader = new StreamReader({
        streams,
        logger,
        fence,
        begin: (signal) => new Ingress(runtime, signal).accept,
      });
      return () => reader.stop();
    },
  };
}
