import type { IncomingMessage } from "node:http";
import { createRemoteJWKSet, errors, type JWTVerifyGetKey, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import type { Logger } from "../actors/node.ts";
import { Problem } from "../machines/problem.ts";
import type { Authenticator, SignedIn } from "./authenticator.ts";
import { callerOf, checkAddressing } from "./claims.ts";
import { ANY_DIRECTORY, checkTokenSettings, isWeak, listOf, type TokenSettings, WEAK_SECRET } from "./keys.ts";

const CACHED_CHARACTERS = 16 * 1024 * 1024;
/** A key may be withdrawn from the JWKS long before the tokens that it signed expire. */
const RECHECK_MS = 300_000;
/** A provider whose clock is ahead issues tokens that are not valid yet. Expiry gets no such allowance. */
const CLOCK_SKEW_SECONDS = 60;

function tokenExpired(): Problem {
  return new Problem("unauthenticated", "The token has expired.");
}

/** Turns `Authorization` headers into callers. A signature is checked once in a while, not with each request. */
export class TokenAuthenticator implements Authenticator {
  readonly issuers: readonly string[] | undefined;
  readonly #settings: TokenSettings;
  readonly #key: JWTVerifyGetKey;
  readonly #verified = new LRUCache<string, SignedIn>({
    maxSize: CACHED_CHARACTERS,
    ttl: RECHECK_MS,
    ttlResolution: 1_000,
    sizeCalculation: (_, header) => header.length,
  });

  constructor(settings: TokenSettings, logger: Logger) {
    checkTokenSettings(settings);
    this.#settings = settings;
    const named = listOf(settings.issuer).map((issuer) => issuer.replace(ANY_DIRECTORY, "organizations"));
    this.issuers = settings.jwksUrl ? named : undefined;
    this.#key = settings.jwksUrl ? publishedKeys(settings.jwksUrl, logger) : sharedKey(settings.secret ?? "", logger);
  }

  cached({ headers: { authorization } }: IncomingMessage): SignedIn | undefined {
    const known = authorization === undefined ? undefined : this.#verified.get(authorization);
    return known && known.expiresAtMs > Date.now() ? known : undefined;
  }

  async verify({ headers: { authorization = "" } }: IncomingMessage): Promise<SignedIn> {
    const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
    if (!token) throw new Problem("unauthenticated", "Send a token in the header `Authorization: Bearer TOKEN`.");
    const { secret } = this.#settings;
    const algorithms = secret ? ["HS256"] : undefined;
    const checks = { requiredClaims: ["exp"], algorithms, clockTolerance: CLOCK_SKEW_SECONDS };
    const { payload } = await jwtVerify(token, this.#key, checks).catch((error: unknown) => {
      throw error instanceof errors.JOSEError ? refusalOf(error, secret !== undefined) : error;
    });
    const expiresAtMs = (payload.exp as number) * 1000;
    if (expiresAtMs <= Date.now()) throw tokenExpired();
    checkAddressing(payload, this.#settings);
    const signedIn = { caller: callerOf(payload, this.#settings), expiresAtMs, expired: tokenExpired };
    this.#verified.set(authorization, signedIn);
    return signedIn;
  }
}

function refusalOf(error: errors.JOSEError, usesSecret: boolean): Problem {
  if (error instanceof errors.JWTExpired) return tokenExpired();
  if (error instanceof errors.JWSInvalid || error instanceof errors.JWTInvalid) {
    const advice = usesSecret
      ? ""
      : " Ask the provider for an access token for the API that TROUPE_JWT_AUDIENCE names.";
    return new Problem("unauthenticated", `This is not a token: it is not a signed JWT.${advice}`);
  }
  return new Problem("unauthenticated", `The token is not valid: ${error.message}.${adviceFor(error, usesSecret)}`);
}

function adviceFor(error: errors.JOSEError, usesSecret: boolean): string {
  if (error instanceof errors.JWTClaimValidationFailed) return "";
  if (!usesSecret) return " It must be signed with one of the keys at TROUPE_JWKS_URL.";
  return error instanceof errors.JOSEAlgNotAllowed
    ? " For an identity provider's tokens, set TROUPE_JWKS_URL in place of TROUPE_JWT_SECRET."
    : " It must be signed with TROUPE_JWT_SECRET.";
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
