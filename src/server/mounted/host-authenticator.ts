import type { IncomingMessage } from "node:http";
import { callerFrom } from "../../http/identity.ts";
import { Problem } from "../../machines/problem.ts";
import type { Authenticator, SignedIn } from "../authenticator.ts";
import { isCrossSiteWrite } from "./cross-site.ts";
import type { HandlerOptions } from "./options.ts";

/** The host is not asked again while a stream is open, so this bounds how long a stream outlives a sign-out. */
const STREAM_MS = 16 * 60_000;

const signedOut = (): Problem => new Problem("unauthenticated", "Sign in first.");
const reconnect = (): Problem => new Problem("unavailable", "The sign-in must be checked again. Reconnect.");

/** Asks the server that Troupe is mounted in who sent each request. */
export function hostAuthenticator(
  ask: HandlerOptions<IncomingMessage>["authenticate"],
  trustedOrigins: readonly string[],
): Authenticator {
  return {
    cached: () => undefined,
    async verify(request): Promise<SignedIn> {
      if (isCrossSiteWrite(request, trustedOrigins))
        throw new Problem(
          "forbidden",
          "A page of another origin sent this. List that origin in the handler's `origins`.",
        );
      const identity = await ask(request);
      const now = Date.now();
      if (!identity || (identity.expiresAt !== undefined && !(identity.expiresAt > now))) throw signedOut();
      const expiresAtMs = Math.min(identity.expiresAt ?? Number.POSITIVE_INFINITY, now + STREAM_MS);
      return { caller: callerFrom("`authenticate`", identity), expiresAtMs, expired: reconnect };
    },
  };
}
