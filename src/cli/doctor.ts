import { createRemoteJWKSet } from "jose";
import { messageOf } from "../machines/problem.ts";
import type { Finding } from "../runtime/cluster/doctor.ts";
import { checkTokenSettings, isWeak, tokenSettings, WEAK_SECRET } from "../server/keys.ts";

/** Checks the key that a node with the `api` role checks tokens with. */
export async function diagnoseKeys(): Promise<Finding> {
  const finding = (level: Finding["level"], message: string): Finding => ({ check: "tokens", level, message });
  const settings = tokenSettings();
  try {
    checkTokenSettings(settings);
  } catch (error) {
    return finding("fail", messageOf(error));
  }
  const { secret = "", jwksUrl } = settings;
  if (!jwksUrl)
    return isWeak(secret) ? finding("warn", WEAK_SECRET) : finding("ok", "Tokens are checked with a secret.");
  return createRemoteJWKSet(new URL(jwksUrl))
    .reload()
    .then(
      () => finding("ok", "The keys at TROUPE_JWKS_URL can be read."),
      (error: unknown) => finding("fail", `The keys at TROUPE_JWKS_URL cannot be read: ${messageOf(error)}`),
    );
}
