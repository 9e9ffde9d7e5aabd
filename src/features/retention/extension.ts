import type { Extension, SessionDefinition } from "../../agent/engine.ts";
import { legalHoldsExtension } from "../legal-holds/extension.ts";
import { retentionCommands } from "./commands.ts";
import { retentionRoutes } from "./routes.ts";
import { appRetentionService, ownRetentionMs, type Retention, retentionMs } from "./rules.ts";
import { startSweeper } from "./sweeper.ts";

/** Deletes finished sessions once the app's or their agent's `retention` has run out. With neither, it does nothing. */
export function retentionExtension(retention: Retention | undefined, agents: readonly SessionDefinition[]): Extension {
  const appMs = retentionMs("The app", retention ?? "never");
  // A bad length is refused where the app is defined, not only once a node starts.
  agents.forEach(ownRetentionMs);
  return {
    name: "troupe.retention",
    requires: [legalHoldsExtension],
    routes: retentionRoutes,
    commands: retentionCommands,
    setUp: (_, provide) => provide(appRetentionService, appMs),
    start(runtime) {
      const shortestMs = Math.min(
        appMs,
        ...[...runtime.definitions.values()].flatMap((agent) => ownRetentionMs(agent) ?? []),
      );
      return Number.isFinite(shortestMs) && runtime.roles.includes("actors")
        ? startSweeper(runtime, shortestMs)
        : undefined;
    },
  };
}
