import type { IncomingMessage } from "node:http";
import type { Problem } from "../machines/problem.ts";
import type { Caller } from "../machines/records.ts";

/** A caller whose request has been authenticated. */
export interface SignedIn {
  readonly caller: Caller;
  /** When a stream that this request opened must end. */
  readonly expiresAtMs: number;
  /** What such a stream is then told. */
  expired(): Problem;
}

/** Says who sent a request: from its token, or by asking the server that Troupe is mounted in. */
export interface Authenticator {
  /** The identity providers from which a client can get a token. */
  readonly issuers?: readonly string[];
  /** The answer for a request that needs no new check. It spares most requests a promise. */
  cached(request: IncomingMessage): SignedIn | undefined;
  /** Rejects with a `Problem` for a request that must be refused. */
  verify(request: IncomingMessage): Promise<SignedIn>;
}
