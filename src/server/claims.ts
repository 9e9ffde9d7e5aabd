/** Reads a caller from the claims of a token whose signature is good. Each refusal names the setting that would help. */
import type { JWTPayload } from "jose";
import { MAX_ROLES } from "../http/identity.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import { ANY_DIRECTORY, claimNames, listOf, type TokenSettings } from "./keys.ts";

const STANDARD_CLAIMS = ["iss", "sub", "aud", "exp", "nbf", "iat", "jti"];
/** Some providers write a list of one group as plain text. "Backup operator" must not become the role `operator`. */
const HOLDS_ONE_NAME = /(role|groups?)$/i;

function refuse(reason: string): never {
  throw new Problem("unauthenticated", reason);
}

/** Throws unless the token is from an issuer, and for an audience, that the settings name. */
export function checkAddressing(payload: JWTPayload, { issuer, audience, claims }: TokenSettings): void {
  const { iss, aud, tid } = payload;
  const issuers = listOf(issuer).map((name) => name.replace(ANY_DIRECTORY, () => String(tid)));
  if (issuers.length > 0 && !issuers.includes(iss as string))
    refuse(`The token's issuer is ${quoted(iss)}, which TROUPE_JWT_ISSUER does not list.`);

  const wanted = listOf(audience);
  const holdsWanted = (name: string): boolean =>
    [claim(payload, name)].flat().some((value) => wanted.includes(value as string));
  // Cognito's access tokens have no `aud`, and name the client instead.
  const name = claims?.audience ?? (aud === undefined && "client_id" in payload ? "client_id" : "aud");
  if (wanted.length === 0 || holdsWanted(name)) return;
  const other = ["aud", "azp", "client_id", "cid", "appid"].find(holdsWanted);
  refuse(
    `The token's "${name}" is ${quoted(claim(payload, name))}, which TROUPE_JWT_AUDIENCE does not list.` +
      (other ? ` Its "${other}" is listed: TROUPE_JWT_AUDIENCE_CLAIM=${other} would accept it.` : ""),
  );
}

export function callerOf(payload: JWTPayload, settings: TokenSettings): Caller {
  const names = claimNames(settings);
  const sub =
    nameIn(claim(payload, names.sub)) ??
    refuse(`The token's "${names.sub}" does not name a person. Set TROUPE_JWT_SUB_CLAIM to the claim that does.`);
  const tenant = tenantOf(payload, names.tenant, settings.defaultTenant);
  const caller = { sub, tenant, roles: rolesOf(payload, names.roles, settings.roleMap) };
  const taken = [...STANDARD_CLAIMS, names.sub, names.tenant, ...names.roles];
  const others = Object.entries(payload).filter(([key]) => !taken.includes(key));
  return seal(others.length > 0 ? { ...caller, claims: Object.fromEntries(others) } : caller);
}

function tenantOf(payload: JWTPayload, name: string, defaultTenant: string | undefined): string {
  const value = claim(payload, name) ?? [];
  // Keycloak gives organisations as a list of names, or as an object with a key for each.
  const isKeyed = isObject(value) && Object.values(value).every(isObject);
  const tenants = isKeyed ? Object.keys(value) : [value].flat();
  if (tenants.length === 0) {
    return (
      defaultTenant ??
      refuse(
        `The token has no "${name}". Set TROUPE_JWT_TENANT_CLAIM to the claim that names the tenant, or ` +
          "TROUPE_JWT_DEFAULT_TENANT if everyone belongs to one.",
      )
    );
  }
  if (tenants.length > 1) {
    refuse(`The token's "${name}" names ${tenants.length} tenants. TROUPE_JWT_TENANT_CLAIM must lead to exactly one.`);
  }
  return (
    nameIn(tenants[0]) ??
    refuse(`The token's "${name}" is not a tenant's name. Set TROUPE_JWT_TENANT_CLAIM to the claim that holds it.`)
  );
}

function rolesOf(payload: JWTPayload, claims: readonly string[], roleMap: TokenSettings["roleMap"]): string[] {
  const given = claims.flatMap((name) => namesIn(payload, name));
  const mapped = roleMap ? given.flatMap((name) => (Object.hasOwn(roleMap, name) ? listOf(roleMap[name]) : [])) : given;
  const roles = [...new Set(mapped)];
  if (roles.length <= MAX_ROLES) return roles;
  return refuse(`The token has more than ${MAX_ROLES} roles. Set TROUPE_JWT_ROLE_MAP to pick those that count.`);
}

function namesIn(payload: JWTPayload, name: string): string[] {
  const value = claim(payload, name) ?? [];
  // Entra leaves out the groups of someone who has too many, and says so here.
  if (claim(payload._claim_names, name) !== undefined)
    refuse(`The provider left "${name}" out of the token for its size. Point TROUPE_JWT_ROLES_CLAIM at app roles.`);
  const isJoined = typeof value === "string" && !HOLDS_ONE_NAME.test(name);
  const names = isJoined ? value.split(/[\s,]+/) : isObject(value) ? [undefined] : [value].flat();
  return names
    .filter((one) => one !== "")
    .map(
      (one) =>
        nameIn(one) ??
        refuse(`The token's "${name}" does not hold names. Set TROUPE_JWT_ROLES_CLAIM to the claim that lists roles.`),
    );
}

/** A number past 2^53 was rounded when the token was read, and could then be somebody else's id. */
function nameIn(value: unknown): string | undefined {
  if (Number.isSafeInteger(value)) return String(value);
  return typeof value === "string" && value !== "" && value.length <= LIMITS.nameLength ? value : undefined;
}

/** Follows dots into objects. A key may itself have dots, as a URL or a client's id does. */
function claim(holder: unknown, path: string): unknown {
  if (!isObject(holder)) return undefined;
  if (Object.hasOwn(holder, path)) return holder[path];
  for (const { index } of path.matchAll(/\./g)) {
    const key = path.slice(0, index);
    const found = Object.hasOwn(holder, key) ? claim(holder[key], path.slice(index + 1)) : undefined;
    if (found !== undefined) return found;
  }
  return undefined;
}

function isObject(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function quoted(value: unknown): string {
  return value === undefined ? "missing" : JSON.stringify(value).slice(0, 300);
}
