import { z } from "zod";
import type { PostgresDurability } from "../../store/postgres/durability.ts";
import type { DurabilityOptions } from "../../store/redis/durability.ts";

export const DEFAULT_NAMESPACE = "troupe";

/** Where a cluster's servers are, and how it uses them. Every node of a cluster must have the same. */
export interface ClusterSettings extends DurabilityOptions {
  /** The store: give this or `postgresUrl`. */
  readonly redisUrl?: string;
  readonly postgresUrl?: string;
  /** The default is `strict`. */
  readonly postgresDurability?: PostgresDurability;
  /** How large the PostgreSQL database may grow. With it, operators are told before it is full. */
  readonly postgresDiskBytes?: number;
  readonly natsUrl: string;
  /** A NATS `.creds` file. */
  readonly natsCredentials?: string;
  /** How many NATS servers keep each message from an integration. By default three, or one on a lone server. */
  readonly natsReplicas?: number;
  /** Starts every Redis key and NATS subject, and names the PostgreSQL schema, so that clusters can share servers. */
  readonly namespace?: string;
  /** Fixed by the first node to start. */
  readonly shards?: number;
}

const whole = (least: number, most: number) => {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.coerce.number({ error }).int({ error }).min(least, { error }).max(most, { error }).optional();
};

const oneOf = <const Word extends string>(words: readonly Word[]) => {
  const error = `must be ${words.slice(0, -1).join(", ")} or ${words.at(-1)}`;
  return z.string().toLowerCase().pipe(z.enum(words, { error })).optional();
};

const GIGABYTES = "must be a number of gigabytes, such as 200";

const environment = z.object({
  REDIS_URL: z.string().optional(),
  TROUPE_POSTGRES_URL: z.string().optional(),
  NATS_URL: z.string({ error: "must be set, for example to nats://127.0.0.1:4222" }),
  TROUPE_NATS_CREDS: z.string().optional(),
  TROUPE_NATS_REPLICAS: whole(1, 5),
  TROUPE_NAMESPACE: z
    .string()
    .regex(/^[a-z0-9_-]{1,40}$/, { error: "must be up to 40 lower-case letters, digits, - or _" })
    .optional(),
  TROUPE_SHARDS: whole(1, 1024),
  TROUPE_REDIS_DURABILITY: oneOf(["strict", "unchecked"]),
  TROUPE_POSTGRES_DURABILITY: oneOf(["strict", "local", "unchecked"]),
  TROUPE_POSTGRES_DISK_GB: z.coerce.number({ error: GIGABYTES }).positive({ error: GIGABYTES }).optional(),
  TROUPE_REDIS_REPLICAS: whole(0, 16),
});

/** Says what is wrong unless the settings name exactly one store. */
export function storeProblem({
  redisUrl,
  postgresUrl,
}: Pick<ClusterSettings, "redisUrl" | "postgresUrl">): string | undefined {
  if (redisUrl && postgresUrl)
    return "Both REDIS_URL and TROUPE_POSTGRES_URL are set. A cluster has one store: unset one.";
  if (redisUrl || postgresUrl) return undefined;
  return "REDIS_URL must be set, for example to redis://127.0.0.1:6379, or else TROUPE_POSTGRES_URL.";
}

/** Reads the settings from environment variables. An empty variable counts as not set. */
export function clusterSettings(env: Readonly<Record<string, string | undefined>>): ClusterSettings {
  const given = Object.keys(environment.shape).map((name) => [name, env[name]?.trim() || undefined]);
  const { data, error } = environment.safeParse(Object.fromEntries(given));
  const store = storeProblem({ redisUrl: env.REDIS_URL?.trim(), postgresUrl: env.TROUPE_POSTGRES_URL?.trim() });
  const others = error?.issues.map(({ path, message }) => `${path.join()} ${message}.`) ?? [];
  if (!data || store) throw new Error([store ?? [], others].flat().join(" "));
  return {
    redisUrl: data.REDIS_URL,
    postgresUrl: data.TROUPE_POSTGRES_URL,
    postgresDurability: data.TROUPE_POSTGRES_DURABILITY,
    postgresDiskBytes: data.TROUPE_POSTGRES_DISK_GB && data.TROUPE_POSTGRES_DISK_GB * 1e9,
    natsUrl: data.NATS_URL,
    natsCredentials: data.TROUPE_NATS_CREDS,
    natsReplicas: data.TROUPE_NATS_REPLICAS,
    namespace: data.TROUPE_NAMESPACE,
    shards: data.TROUPE_SHARDS,
    durability: data.TROUPE_REDIS_DURABILITY,
    replicas: data.TROUPE_REDIS_REPLICAS,
  };
}
