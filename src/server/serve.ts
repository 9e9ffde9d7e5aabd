import type { Runtime } from "../runtime/runtime.ts";
import type { ServeOptions, Server } from "./serve-options.ts";

export { type Identity, signToken, type TokenSettings } from "./keys.ts";

export type { ServeOptions, Server };

/**
 * Serves a runtime over HTTP, on a port of its own.
 *
 * @example
 * const server = await serve(runtime, { port: 8080, tokens: { secret } });
 * process.once("SIGTERM", () => runtime.close({ beforeDisconnect: server.close }));
 */
export async function serve(runtime: Runtime, options: ServeOptions = {}): Promise<Server> {
  const { listen } = await import("./server.ts");
  return listen(runtime, options);
}
