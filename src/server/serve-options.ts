import type { TokenSettings } from "./keys.ts";

export interface ServeOptions {
  /** The default is `TROUPE_PORT`, or else 7700. With 0, any free one. */
  readonly port?: number;
  /** The default is `TROUPE_HOST`, or else 127.0.0.1. */
  readonly host?: string;
  /** The default is `TROUPE_JWT_SECRET` or `TROUPE_JWKS_URL`, with the variables that go with them. */
  readonly tokens?: TokenSettings;
  /** The origins of other sites whose pages may call the API. The default is `TROUPE_CORS_ORIGINS`, or else none. */
  readonly origins?: readonly string[];
  /** A folder of static files to serve at `/` in place of the console. */
  readonly files?: string;
  /** More reasons why the node is not ready, for `/readyz`. */
  readonly problems?: () => readonly string[];
}

export interface Server {
  /** Where this machine reaches it, with no slash at the end. */
  readonly url: string;
  /** Stops listening, ends the streams and lets requests in flight finish. The runtime goes on. */
  close(): Promise<void>;
}
