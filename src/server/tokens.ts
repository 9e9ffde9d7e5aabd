import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Logger } from "../actors/node.ts";
import { describeIssues } from "../machines/events.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";
import { checkTokenSettings, claimNames, isWeak, type TokenSettings, WEAK_SECRET } from "./keys.ts";

const CACHED_CHARACTERS = 16 * 1024 * 1024;
/** A key may be withdrawn from the JWKS long before the tokens that it signed expire. */
const RECHECK_MS = 300_000;
const STANDARD_CLAIMS = ["iss", "sub", "aud", "exp", "nbf", "iat", "jti"];

const name = z.string().min(1).max(LIMITS.nameLength);
const identity = z.object({ sub: name, tenant: name, roles: z.array(name).max(256) });

/** A verified token. */
export interface Pass {
  readonly caller: Caller;
  readonly expiresAtMs: number;
}

export function tokenExpired(): Problem {
  return new Problem("unauthenticated", "The token has expired.");
}

/** Turns `Authorization` headers into callers. A signature is checked once in a while, not with each request. */
export class Tokens {
  readonly #settings: TokenSettings;
  readonly #key: JWTVerifyGetKey;
  readonly #passes = new LRUCache<string, Pass>({
    maxSize: CACHED_CHARACTERS,
    ttl: RECHECK_MS,
    ttlResolution: 1_000,
    sizeCalculation: (_, header) => header.length,
  });

  constructor(settings: TokenSettings, logger: Logger) {
    checkTokenSettings(settings);
    this.#settings = settings;
    this.#key = settings.jwksUrl ? publishedKeys(settings.jwksUrl, logger) : sharedKey(settings.secret ?? "", logger);
  }

  known(header: string | undefined): Pass | undefined {
    const pass = header === undefined ? undefined : this.#passes.get(header);
    return pass && pass.expiresAtMs > Date.now() ? pass : undefined;
  }

  async verify(header = ""): Promise<Pass> {
    const token = /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (!token) throw new Problem("unauthenticated", "Send a token in the header `Authorization: Bearer TOKEN`.");
    const { secret, issuer, audience } = this.#settings;
    const checks = { issuer, audience, requiredClaims: ["exp"], algorithms: secret ? ["HS256"] : undefined };
    const { payload } = await jwtVerify(token, this.#key, checks).catch((error: unknown) => {
      if (error instanceof errors.JWTExpired) throw tokenExpired();
      if (error instanceof errors.JOSEError)
        throw new Problem("unauthenticated", `The token is not valid: ${error.message}.`);
      throw error;
    });
    const pass = { caller: callerOf(payload, this.#settings), expiresAtMs: (payload.exp as number) * 1000 };
    this.#passes.set(header, pass);
    return pass;
  }
}

function sharedKey(secret: string, logger: Logger): JWTVerifyGetKey {
  const bytes = new TextEncoder().encode(secret);
  if (isWeak(secret)) logger.warn({}, WEAK_SECRET);
  const key = crypto.subtle.importKey("raw", bytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  return () => key;
}

/** An identity provider that is down is not the caller's fault, so they are told to try again. */
function publishedKeys(url: string, logger: Logger): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(url));
  const ofTheToken = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
  return (header, token) =>
    keys(header, token).catch((err: unknown) => {
      if (ofTheToken.some((kind) => err instanceof kind)) throw err;
      logger.warn({ err }, "The keys at TROUPE_JWKS_URL could not be read");
      throw new Problem("unavailable", "The identity provider's keys cannot be read now.");
    });
}

function callerOf(payload: JWTPayload, settings: TokenSettings): Caller {
  const names = claimNames(settings);
  const { data, error } = identity.safeParse({
    sub: claim(payload, names.sub),
    tenant: claim(payload, names.tenant),
    roles: claim(payload, names.roles),
  });
  if (!data) throw new Problem("unauthenticated", `The token's claims are not valid: ${describeIssues(error)}`);
  const taken = [...STANDARD_CLAIMS, ...Object.values(names)];
  const others = Object.entries(payload).filter(([key]) => !taken.includes(key));
  const caller = { sub: data.sub, tenant: data.tenant, roles: Object.freeze([...new Set(data.roles)]) };
  return Object.freeze(others.length > 0 ? { ...caller, claims: Object.fromEntries(others) } : caller);
}

/** A name may itself have dots, as a URL does. */
function claim(payload: JWTPayload, path: string): unknown {
  if (Object.hasOwn(payload, path)) return payload[path];
  return path.split(".").reduce<unknown>((value, key) => (value as JWTPayload | undefined)?.[key], payload);
}
