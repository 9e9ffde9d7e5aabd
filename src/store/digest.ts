import { hash } from "node:crypto";

/**
 * The first `length` characters of a text's SHA-256. Most digests are stored or name something that is, so a caller's
 * length and encoding must never change.
 *
 * @example
 * shortDigest("Ada", 8); // "99a563ab"
 */
export function shortDigest(text: string, length: number, encoding: "hex" | "base64url" = "hex"): string {
  return hash("sha256", text, encoding).slice(0, length);
}
