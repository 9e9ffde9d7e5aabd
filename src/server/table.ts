import type { Extension } from "../http/extension.ts";
import type { Route } from "../http/route.ts";
import { DefinitionError } from "../machines/problem.ts";
import { a2aRoutes } from "./a2a/routes.ts";
import { agUiRoutes } from "./ag-ui/routes.ts";
import { inspectorRoutes } from "./inspector/routes.ts";
import { mcpRoutes } from "./mcp/routes.ts";
import { oversightRoutes } from "./oversight/routes.ts";
import { agentRoutes } from "./routes/agents.ts";
import { consoleRoutes } from "./routes/console.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { uiChatRoutes } from "./ui-chat/routes.ts";

/** The server's own routes: sessions, the console and the protocols. */
const server: Extension = {
  name: "troupe.server",
  routes: [
    ...sessionRoutes,
    ...agentRoutes,
    ...oversightRoutes,
    ...consoleRoutes,
    ...inspectorRoutes,
    ...a2aRoutes,
    ...agUiRoutes,
    ...uiChatRoutes,
    ...mcpRoutes,
  ],
};

/** Everything that a node with the `api` role serves beside its probes. */
export function routesOf({ extensions }: { readonly extensions: readonly Extension[] }): Route[] {
  const owners = new Map<string, string>();
  return [server, ...extensions].flatMap(({ name, routes = [] }) => {
    for (const { method, path } of routes) {
      const shape = `${method} ${path.replace(/\{\w+\}/g, "{}")}`;
      const owner = owners.get(shape);
      if (owner) throw new DefinitionError(`The extensions "${owner}" and "${name}" both serve ${method} ${path}.`);
      owners.set(shape, name);
    }
    return routes;
  });
}
