import type { Notifier } from "../../agent/notifications/notifier.ts";
import type { Extension } from "../../engine.ts";
import { budgetSession } from "./budget-session.ts";
import { budgetCommands } from "./commands.ts";
import { budgetRoutes } from "./routes.ts";

/** Keeps the budgets, and lets operators list them and top them up. */
export function budgetsExtension(notifier: Notifier): Extension {
  return {
    name: "troupe.budgets",
    sessions: [budgetSession(notifier)],
    routes: budgetRoutes,
    commands: budgetCommands,
  };
}
