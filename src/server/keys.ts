import { SignJWT } from "jose/jwt/sign";
import { type Duration, toMs } from "../machines/duration.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/** How tokens are checked: with a shared secret (HS256), or with an identity provider's published keys. */
export interface TokenSettings {
  readonly secret?: string;
  /** Needs `issuer` and `audience`. */
  readonly jwksUrl?: string;
  readonly issuer?: string;
  readonly audience?: string;
  /** The claims that hold these, where their names differ. Dots lead into an object: `realm_access.roles`. */
  readonly claims?: { readonly sub?: string; readonly roles?: string; readonly tenant?: string };
}

export interface Identity {
  readonly sub: string;
  readonly roles: readonly string[];
  /** The default is `default`. */
  readonly tenant?: string;
  readonly claims?: Readonly<Record<string, unknown>>;
  /** The default is 12 hours. */
  readonly expiresIn?: Duration;
}

/** An empty variable counts as not set. */
export function tokenSettings(env: Environment = process.env): TokenSettings {
  const read = (name: string): string | undefined => env[name]?.trim() || undefined;
  return {
    secret: env.TROUPE_JWT_SECRET || undefined,
    jwksUrl: read("TROUPE_JWKS_URL"),
    issuer: read("TROUPE_JWT_ISSUER"),
    audience: read("TROUPE_JWT_AUDIENCE"),
    claims: {
      sub: read("TROUPE_JWT_SUB_CLAIM"),
      roles: read("TROUPE_JWT_ROLES_CLAIM"),
      tenant: read("TROUPE_JWT_TENANT_CLAIM"),
    },
  };
}

/** Throws unless the settings name exactly one way to check tokens. */
export function checkTokenSettings({ secret, jwksUrl, issuer, audience }: TokenSettings): void {
  if (!secret && !jwksUrl)
    throw new Error("There is no key to check tokens. Set TROUPE_JWT_SECRET or TROUPE_JWKS_URL.");
  if (secret && jwksUrl) throw new Error("Set TROUPE_JWT_SECRET or TROUPE_JWKS_URL, not both.");
  if (!jwksUrl) return;
  if (!issuer || !audience) throw new Error("TROUPE_JWKS_URL also needs TROUPE_JWT_ISSUER and TROUPE_JWT_AUDIENCE.");
  if (!URL.canParse(jwksUrl)) throw new Error("TROUPE_JWKS_URL is not a URL.");
}

export const WEAK_SECRET = "TROUPE_JWT_SECRET can be guessed from a token. Use 32 or more random bytes.";

export function isWeak(secret: string): boolean {
  return Buffer.byteLength(secret) < 32;
}

export function claimNames({ claims }: TokenSettings): Record<"sub" | "roles" | "tenant", string> {
  return { sub: claims?.sub ?? "sub", roles: claims?.roles ?? "roles", tenant: claims?.tenant ?? "tenant" };
}

/** Makes a token that a server with the same settings accepts. By default they come from the environment. */
export async function signToken(identity: Identity, settings: TokenSettings = tokenSettings()): Promise<string> {
  const { secret, issuer, audience } = settings;
  if (!secret) throw new Error("Only TROUPE_JWT_SECRET can sign. With TROUPE_JWKS_URL, ask your identity provider.");
  const { sub, roles, tenant = "default", claims, expiresIn = "12h" } = identity;
  const names = claimNames(settings);
  const exp = Math.ceil((Date.now() + toMs(expiresIn, "The token's lifetime")) / 1000);
  const named = { [names.sub]: sub, [names.roles]: roles, [names.tenant]: tenant };
  return new SignJWT({ ...claims, ...named, iss: issuer, aud: audience, exp })
    .setProtectedHeader({ alg: "HS256" })
    .sign(new TextEncoder().encode(secret));
}
