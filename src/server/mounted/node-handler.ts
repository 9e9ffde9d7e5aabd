import type { IncomingMessage, ServerResponse } from "node:http";
import type { Runtime } from "../../runtime/runtime.ts";
import { mountedApi } from "./mounted-api.ts";
import type { HandlerSettings } from "./options.ts";

export async function nodeHandler<HostRequest extends IncomingMessage>(
  runtime: Runtime,
  settings: HandlerSettings<HostRequest>,
): Promise<(request: HostRequest & { originalUrl?: string }, response: ServerResponse) => void> {
  const server = await mountedApi(runtime, settings, (request) => settings.authenticate(request as HostRequest));
  return (request, response) => {
    // Express takes its mount path off `url`.
    request.url = request.originalUrl ?? request.url;
    server.routing(request, response);
  };
}
