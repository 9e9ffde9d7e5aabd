import type { IncomingMessage } from "node:http";
import type { FastifyInstance } from "fastify";
import type { Runtime } from "../../runtime/runtime.ts";
import { buildApi } from "../api.ts";
import { packagePath } from "../package.ts";
import { hostAuthenticator } from "./host-authenticator.ts";
import type { HandlerOptions, HandlerSettings } from "./options.ts";

/** The same routes that `serve` has, ready for requests but not listening. */
export async function mountedApi(
  runtime: Runtime,
  { basePath, origins, console: hasConsole = true, problems }: Omit<HandlerSettings<unknown>, "authenticate">,
  authenticate: HandlerOptions<IncomingMessage>["authenticate"],
): Promise<FastifyInstance> {
  const { server } = await buildApi(runtime, {
    authenticator: hostAuthenticator(authenticate, origins),
    files: hasConsole ? packagePath("dist/console") : undefined,
    mountedAt: basePath,
    origins,
    problems,
  });
  await server.ready();
  return server;
}
