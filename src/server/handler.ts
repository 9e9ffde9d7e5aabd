/** Troupe inside another server. The code behind these functions is loaded by the first request. */
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Runtime } from "../runtime/runtime.ts";
import { type HandlerOptions, settingsOf } from "./mounted/options.ts";

export type { HandlerOptions, HostIdentity } from "./mounted/options.ts";

/**
 * Serves the API and the console inside any server that speaks `Request` and `Response`, such as Hono or Next.js.
 *
 * @example
 * const troupe = createHandler(runtime, {
 *   basePath: "/troupe",
 *   authenticate: async (request) => {
 *     const user = await userOf(request);
 *     return user && { sub: user.id, tenant: user.company, roles: user.roles };
 *   },
 * });
 * hono.all("/troupe/*", (context) => troupe(context.req.raw));
 */
export function createHandler(
  runtime: Runtime,
  options: HandlerOptions<Request>,
): (request: Request) => Promise<Response> {
  const settings = settingsOf("createHandler", runtime, options);
  const load = async () => (await import("./mounted/fetch-handler.ts")).fetchHandler(runtime, settings);
  let loading: ReturnType<typeof load> | undefined;
  return async (request) => {
    loading ??= load();
    return (await loading)(request);
  };
}

/**
 * Like `createHandler`, for Express and other servers that use Node's own requests. Mount it before any body parser.
 *
 * @example
 * const authenticate = (request: express.Request) => request.session.identity;
 * app.use("/troupe", createNodeHandler(runtime, { basePath: "/troupe", authenticate }));
 */
export function createNodeHandler<HostRequest extends IncomingMessage = IncomingMessage>(
  runtime: Runtime,
  options: HandlerOptions<HostRequest>,
): (request: HostRequest, response: ServerResponse) => Promise<void> {
  const settings = settingsOf("createNodeHandler", runtime, options);
  const load = async () => (await import("./mounted/node-handler.ts")).nodeHandler(runtime, settings);
  let loading: ReturnType<typeof load> | undefined;
  return async (request, response) => {
    loading ??= load();
    (await loading)(request, response);
  };
}
