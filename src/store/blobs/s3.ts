import { hash } from "node:crypto";
import { AwsClient } from "aws4fetch";
import { DefinitionError } from "../../machines/problem.ts";
import { type Blobs, checkKey } from "./blobs.ts";

const TIMEOUT_MS = 60_000;
const RETRIES = 3;

export interface S3Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

export interface S3Options {
  readonly bucket: string;
  /** A folder within the bucket, such as `troupe/archive`. */
  readonly prefix?: string;
  /** The default is `AWS_ENDPOINT_URL_S3` or `AWS_ENDPOINT_URL`, or else Amazon's for the region. */
  readonly endpoint?: string;
  /** The default is `AWS_REGION`, or else `us-east-1`. */
  readonly region?: string;
  /** Called for each request, so that they can rotate. The default reads `AWS_ACCESS_KEY_ID` and its companions. */
  readonly credentials?: () => S3Credentials | Promise<S3Credentials>;
}

/** Blobs in a bucket of S3-compatible storage. */
export function s3Blobs(options: S3Options): Blobs {
  const { env } = process;
  const { bucket, region = env.AWS_REGION || "us-east-1", credentials = credentialsFromEnvironment } = options;
  if (!/^[a-z0-9][a-z0-9.-]{1,62}$/.test(bucket ?? ""))
    throw new DefinitionError(`"${bucket}" cannot name an S3 bucket.`);
  const endpoint =
    options.endpoint || env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || `https://s3.${region}.amazonaws.com`;
  const base = `${endpoint.replace(/\/$/, "")}/${bucket}`;
  const prefix = options.prefix ? `${checkKey(options.prefix.replace(/\/$/, ""))}/` : "";
  const cache = new Map<string, ArrayBuffer>();

  /** Undefined when the bucket has no such key. */
  async function request(method: string, path: string, body?: Uint8Array): Promise<Buffer | undefined> {
    const client = new AwsClient({ ...(await credentials()), region, service: "s3", retries: RETRIES, cache });
    const response = await client.fetch(base + path, {
      method,
      body: body as BodyInit | undefined,
      // The server refuses a body that was damaged on the way.
      headers: body && { "content-md5": hash("md5", body, "base64") },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    if (response.ok) return bytes;
    const [code] = elements(bytes, "Code");
    if (code === "NoSuchKey") return undefined;
    throw new Error(
      `The bucket "${bucket}" answered ${method} with ${response.status} ${code ?? response.statusText}.`,
    );
  }

  const pathOf = (key: string): string => `/${prefix}${checkKey(key)}`;
  return {
    put: async (key, bytes) => void (await request("PUT", pathOf(key), bytes)),
    get: async (key) => request("GET", pathOf(key)),
    remove: async (key) => void (await request("DELETE", pathOf(key))),
    async list(folder) {
      const query = new URLSearchParams({ "list-type": "2", prefix: `${prefix}${checkKey(folder.slice(0, -1))}/` });
      const keys: string[] = [];
      for (;;) {
        const page = await request("GET", `?${query}`);
        const [truncated] = elements(page, "IsTruncated");
        if (!String(page).includes("</ListBucketResult>"))
          throw new Error(`The bucket "${bucket}" did not answer with a whole listing.`);
        const found = elements(page, "Key");
        keys.push(...found.map((key) => key.slice(prefix.length)));
        // A page can be empty and yet not the last, for example when it passed over nothing but delete markers.
        if (truncated !== "true") return keys;
        const before = `${query}`;
        const [token] = elements(page, "NextContinuationToken");
        if (token) query.set("continuation-token", token);
        else if (found.length > 0) query.set("start-after", found.at(-1) as string);
        if (`${query}` === before) throw new Error(`The bucket "${bucket}" cut a listing short with no way to go on.`);
      }
    },
  };
}

const ENTITIES: Readonly<Record<string, string>> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

/** The text of each element with this name. That is enough for these answers, in which none of them has children. */
function elements(xml: Buffer | undefined, name: string): string[] {
  return [...String(xml).matchAll(new RegExp(`<${name}>([^<]*)</${name}>`, "g"))].map(([, text = ""]) =>
    text.replace(/&#?(\w+);/g, (_, code: string) => ENTITIES[code] ?? String.fromCodePoint(Number(`0${code}`))),
  );
}

function credentialsFromEnvironment(): S3Credentials {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN } = process.env;
  if (accessKeyId && secretAccessKey)
    return { accessKeyId, secretAccessKey, sessionToken: AWS_SESSION_TOKEN || undefined };
  throw new Error("S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the `credentials` option.");
}
