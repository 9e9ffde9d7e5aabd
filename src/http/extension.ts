import { checkOptions, optionsOf } from "../machines/strict-options.ts";
import type { NodeExtension } from "../runtime/runtime.ts";
import type { CliCommand } from "./command.ts";
import type { Route } from "./route.ts";

/**
 * Adds to every node of an app: sessions, services, routes and commands. A `Feature` adds to one agent or workflow.
 *
 * @example
 * const ping: Extension = {
 *   name: "ping",
 *   routes: [route({ method: "GET", path: "/v1/ping", summary: "Answer.", access: "token", handle: () => "pong" })],
 * };
 * export default defineApp({ agents: [desk], extensions: [ping] });
 */
export interface Extension extends NodeExtension {
  readonly requires?: readonly Extension[];
  /** Served by nodes with the `api` role, and described in `/openapi.json`. */
  readonly routes?: readonly Route[];
  /** Added to `troupe`, which finds the app through `TROUPE_APP` or the running `troupe dev`. */
  readonly commands?: readonly CliCommand[];
}

const EXTENSION_OPTIONS = optionsOf<Extension>({
  name: true,
  requires: true,
  sessions: true,
  agents: true,
  routes: true,
  commands: true,
  observer: true,
  aroundEffect: true,
  setUp: true,
  start: true,
  erased: true,
  define: true,
});

/** Refuses a misspelt member, which would never be called. An instance of a class may have fields of its own. */
export function checkExtension(extension: Extension): void {
  if (Object.getPrototypeOf(extension) !== Object.prototype) return;
  checkOptions(`The extension "${extension.name}"`, extension, EXTENSION_OPTIONS);
}
