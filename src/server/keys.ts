import { SignJWT } from "jose/jwt/sign";
import { type Duration, toMs } from "../machines/duration.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/** How tokens are checked: with a shared secret (HS256), or with an identity provider's published keys. */
export interface TokenSettings {
  readonly secret?: string;
  /** Needs `issuer` and `audience`. */
  readonly jwksUrl?: string;
  /** What `iss` must be, or a list of what it may be. `{tenantid}` stands for the token's `tid`, as in Entra. */
  readonly issuer?: string | readonly string[];
  /** What `aud` must hold, or a list of which it must hold one. */
  readonly audience?: string | readonly string[];
  /** The claims that hold these, where their names differ. Dots lead into an object: `realm_access.roles`. */
  readonly claims?: {
    readonly sub?: string;
    /** With a list of claims, the caller has the roles in all of them. */
    readonly roles?: string | readonly string[];
    readonly tenant?: string;
    /** The default is `aud`, or `client_id` in a token that has no `aud`. */
    readonly audience?: string;
  };
  /** The tenant of a token that names none. Without it, such a token is refused. */
  readonly defaultTenant?: string;
  /** The role or roles that each of the provider's groups gives. With it, a name that is not listed gives none. */
  readonly roleMap?: Readonly<Record<string, string | readonly string[]>>;
}

/** In an issuer, it stands for the token's `tid`. */
export const ANY_DIRECTORY = "{tenantid}";

export interface Identity {
  readonly sub: string;
  readonly roles: readonly string[];
  /** The default is `TROUPE_JWT_DEFAULT_TENANT`, or else `default`. */
  readonly tenant?: string;
  readonly claims?: Readonly<Record<string, unknown>>;
  /** The default is 12 hours. */
  readonly expiresIn?: Duration;
}

/** An empty variable counts as not set. */
export function tokenSettings(env: Environment = process.env): TokenSettings {
  const read = (name: string): string | undefined => env[name]?.trim() || undefined;
  const list = (name: string): string[] | undefined =>
    read(name)
      ?.split(/\s*,\s*/)
      .filter(Boolean);
  return {
    secret: env.TROUPE_JWT_SECRET || undefined,
    jwksUrl: read("TROUPE_JWKS_URL"),
    issuer: list("TROUPE_JWT_ISSUER"),
    audience: list("TROUPE_JWT_AUDIENCE"),
    claims: {
      sub: read("TROUPE_JWT_SUB_CLAIM"),
      roles: list("TROUPE_JWT_ROLES_CLAIM"),
      tenant: read("TROUPE_JWT_TENANT_CLAIM"),
      audience: read("TROUPE_JWT_AUDIENCE_CLAIM"),
    },
    defaultTenant: read("TROUPE_JWT_DEFAULT_TENANT"),
    roleMap: roleMapOf(read("TROUPE_JWT_ROLE_MAP")),
  };
}

function roleMapOf(setting: string | undefined): TokenSettings["roleMap"] {
  if (setting === undefined) return undefined;
  const isRoles = (roles: unknown): boolean => [roles].flat().every((role) => typeof role === "string" && role !== "");
  try {
    const map = JSON.parse(setting);
    if (setting.startsWith("{") && Object.values(map).every(isRoles)) return map;
  } catch {
    // The error below says what is wanted, which helps more than the position of the fault.
  }
  throw new Error('TROUPE_JWT_ROLE_MAP must be a JSON object, such as {"Claims Team":"adjuster","SRE":["operator"]}.');
}

/** A setting that takes one value or several, as a list. */
export function listOf(setting: string | readonly string[] | undefined): readonly string[] {
  return typeof setting === "string" ? [setting].filter(Boolean) : (setting ?? []);
}

/** Throws unless the settings name exactly one way to check tokens. */
export function checkTokenSettings({ secret, jwksUrl, issuer, audience, claims }: TokenSettings): void {
  if (!secret && !jwksUrl)
    throw new Error("There is no key to check tokens. Set TROUPE_JWT_SECRET or TROUPE_JWKS_URL.");
  if (secret && jwksUrl) throw new Error("Set TROUPE_JWT_SECRET or TROUPE_JWKS_URL, not both.");
  // Entra signs every organisation's tokens with the same keys, so nothing but `tid` keeps them apart.
  if (listOf(issuer).some((name) => name.includes(ANY_DIRECTORY)) && claims?.tenant !== "tid") {
    throw new Error(`A TROUPE_JWT_ISSUER with ${ANY_DIRECTORY} also needs TROUPE_JWT_TENANT_CLAIM=tid.`);
  }
  if (!jwksUrl) return;
  if (listOf(issuer).length === 0 || listOf(audience).length === 0)
    throw new Error("TROUPE_JWKS_URL also needs TROUPE_JWT_ISSUER and TROUPE_JWT_AUDIENCE.");
  if (!URL.canParse(jwksUrl)) throw new Error("TROUPE_JWKS_URL is not a URL.");
}

export const WEAK_SECRET = "TROUPE_JWT_SECRET can be guessed from a token. Use 32 or more random bytes.";

export function isWeak(secret: string): boolean {
  return Buffer.byteLength(secret) < 32;
}

export function claimNames({ claims }: TokenSettings): { sub: string; roles: readonly string[]; tenant: string } {
  return { sub: claims?.sub ?? "sub", roles: listOf(claims?.roles ?? "roles"), tenant: claims?.tenant ?? "tenant" };
}

/**
 * Makes a token that a server with the same settings accepts. By default they come from the environment.
 *
 * @example
 * const token = await signToken({ sub: "ann", roles: ["customer"] }, { secret });
 */
export async function signToken(identity: Identity, settings: TokenSettings = tokenSettings()): Promise<string> {
  const { secret, issuer, audience, defaultTenant = "default" } = settings;
  if (!secret) throw new Error("Only TROUPE_JWT_SECRET can sign. With TROUPE_JWKS_URL, ask your identity provider.");
  const { sub, roles, tenant = defaultTenant, claims, expiresIn = "12h" } = identity;
  const names = claimNames(settings);
  const exp = Math.ceil((Date.now() + toMs(expiresIn, "The token's lifetime")) / 1000);
  const named = { [names.sub]: sub, [names.roles[0] ?? "roles"]: roles, [names.tenant]: tenant };
  const addressed = { iss: listOf(issuer)[0], [settings.claims?.audience ?? "aud"]: listOf(audience)[0] };
  return new SignJWT({ ...claims, ...named, ...addressed, exp })
    .setProtectedHeader({ alg: "HS256" })
    .sign(new TextEncoder().encode(secret));
}
