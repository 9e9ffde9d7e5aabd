/** Signed links, each for one person and one approval. */
import { hkdfSync } from "node:crypto";
import * as errors from "jose/errors";
import { SignJWT } from "jose/jwt/sign";
import { jwtVerify } from "jose/jwt/verify";
import { DefinitionError, Problem } from "../../agent/engine.ts";
import type { ApprovalRef } from "./channel.ts";

export interface Link {
  readonly approval: ApprovalRef;
  readonly address: string;
  /** Who the address belonged to when the link was sent. */
  readonly sub: string;
}

export class Links {
  readonly #keys: readonly Uint8Array[];

  /** The first secret signs, and any of them verifies. */
  constructor(owner: string, channel: string, secrets: readonly (string | undefined)[]) {
    if (secrets.length === 0 || secrets.some((secret) => Buffer.byteLength(secret ?? "") < 32))
      throw new DefinitionError(`${owner} needs a \`secret\` of 32 or more random bytes. Is its variable set?`);
    // A key of its own keeps a link from passing as an API token, even if the app gives both the same secret.
    const derived = (secret = ""): Uint8Array =>
      new Uint8Array(hkdfSync("sha256", secret, "", `approval links:${channel}`, 32));
    this.#keys = secrets.map(derived);
  }

  sign(link: Link, expiresAtMs: number): Promise<string> {
    return new SignJWT({ ...link })
      .setProtectedHeader({ alg: "HS256" })
      .setExpirationTime(Math.ceil(expiresAtMs / 1000))
      .sign(this.#keys[0] as Uint8Array);
  }

  async verify(token: string, nowMs: number): Promise<Link> {
    for (const key of this.#keys) {
      try {
        return (await jwtVerify<Link>(token, key, { algorithms: ["HS256"], currentDate: new Date(nowMs) })).payload;
      } catch (error) {
        if (error instanceof errors.JWTExpired)
          throw new Problem(
            "forbidden",
            "This link has expired. If the approval still waits, it is in your inbox in the console.",
          );
        if (!(error instanceof errors.JOSEError)) throw error;
      }
    }
    throw new Problem("not_found", "This link is not valid. Was all of it copied?");
  }
}
