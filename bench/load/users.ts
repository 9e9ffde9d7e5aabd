import { randomBytes } from "node:crypto";
import { SignJWT } from "jose";

export const JWT_SECRET = randomBytes(32).toString("hex");

export const signToken = (sub: string, role: string): Promise<string> =>
  new SignJWT({ roles: [role], tenant: "default" })
    .setProtectedHeader({ alg: "HS256" })
    .setSubject(sub)
    .setExpirationTime("12h")
    .sign(Buffer.from(JWT_SECRET));

const tokens = await Promise.all(Array.from({ length: 1000 }, (_, index) => signToken(`user-${index}`, "user")));

/** A session and the token of the person who owns it. */
export interface Session {
  readonly id: string;
  readonly token: string;
}

/** A thousand people take turns owning sessions. */
export const sessionOf = (prefix: string, index: number): Session => ({
  id: `${prefix}-${index}`,
  token: tokens[index % tokens.length] ?? "",
});

const NOISE = randomBytes(6 * 1024 * 1024).toString("base64url");

/** A question of random text, so that no store gains by compressing or sharing payloads. */
export function textOf(bytes: number): string {
  const start = Math.floor(Math.random() * (NOISE.length - bytes));
  return `${NOISE.slice(start, start + bytes - 1)}?`;
}
