import { randomFillSync } from "node:crypto";

const TOKEN_BYTES = 15;
/** Every new session needs a token, and one call for entropy costs as much for many tokens as for one. */
const pool = Buffer.alloc(256 * TOKEN_BYTES);
let used = pool.length;

/** Twenty random letters, digits, `_` and `-`. */
export function randomToken(): string {
  if (used === pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += TOKEN_BYTES;
  return pool.toString("base64url", used - TOKEN_BYTES, used);
}
