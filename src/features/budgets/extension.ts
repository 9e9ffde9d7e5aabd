import type { Extension } from "../../agent/engine.ts";
import type { Notifier } from "../../agent/notifications/notifier.ts";
import { Accounts, accountsService } from "./accounts.ts";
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
    setUp(runtime, provide) {
      const accounts = new Accounts(runtime);
      provide(accountsService, accounts);
      return () => accounts.stop();
    },
    // A node that stops gives back what it holds spare. Calls that end after this report for themselves.
    start: (runtime) => () => runtime.require(accountsService).report(),
  };
}
