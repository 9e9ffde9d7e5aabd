import { z } from "zod";
import type { DurabilityOptions } from "../../store/redis/durability.ts";

export const DEFAULT_NAMESPACE = "troupe";

/** Where a cluster's servers are, and how it uses them. Every node of a cluster must have the same. */
export interface ClusterSettings extends DurabilityOptions {
  readonly redisUrl: string;
  readonly natsUrl: string;
  /** A NATS `.creds` file. */
  readonly natsCredentials?: string;
  /** How many NATS servers keep each message from an integration. By default three, or one on a lone server. */
  readonly natsReplicas?: number;
  /** Starts every Redis key and NATS subject, so that clusters can share servers. */
  readonly namespace?: string;
  /** Fixed by the first node to start. */
  readonly shards?: number;
}

const whole = (least: number, most: number) => {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.coerce.number({ error }).int({ error }).min(least, { error }).max(most, { error }).optional();
};

const environment = z.object({
  REDIS_URL: z.string({ error: "must be set, for example to redis://127.0.0.1:6379" }),
  NATS_URL: z.string({ error: "must be set, for example to nats://127.0.0.1:4222" }),
  TROUPE_NATS_CREDS: z.string().optional(),
  TROUPE_NATS_REPLICAS: whole(1, 5),
  TROUPE_NAMESPACE: z
    .string()
    .regex(/^[a-z0-9_-]{1,40}$/, { error: "must be up to 40 lower-case letters, digits, - or _" })
    .optional(),
  TROUPE_SHARDS: whole(1, 1024),
  TROUPE_REDIS_DURABILITY: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["strict", "unchecked"], { error: "must be strict or unchecked" }))
    .optional(),
  TROUPE_REDIS_REPLICAS: whole(0, 16),
});

/** Reads the settings from environment variables. An empty variable counts as not set. */
export function clusterSettings(env: Readonly<Record<string, string | undefined>>): ClusterSettings {
  const given = Object.keys(environment.shape).map((name) => [name, env[name]?.trim() || undefined]);
  const { data, error } = environment.safeParse(Object.fromEntries(given));
  if (!data) throw new Error(error.issues.map(({ path, message }) => `${path.join()} ${message}.`).join(" "));
  return {
    redisUrl: data.REDIS_URL,
    natsUrl: data.NATS_URL,
    natsCredentials: data.TROUPE_NATS_CREDS,
    natsReplicas: data.TROUPE_NATS_REPLICAS,
    namespace: data.TROUPE_NAMESPACE,
    shards: data.TROUPE_SHARDS,
    durability: data.TROUPE_REDIS_DURABILITY,
    replicas: data.TROUPE_REDIS_REPLICAS,
  };
}
