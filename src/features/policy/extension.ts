import type { Extension } from "../../agent/engine.ts";
import { switchCommands } from "./commands.ts";
import { switchRoutes } from "./routes.ts";
import { SWITCHES, SwitchBoard, switchBoard, switchesSession } from "./switches.ts";

/** Keeps each tenant's switches, and tells every node when they change. */
export const switchesExtension: Extension = {
  name: "troupe.switches",
  sessions: [switchesSession],
  routes: switchRoutes,
  commands: switchCommands,
  setUp(runtime, provide) {
    const board = new SwitchBoard(runtime);
    const changes = runtime.channel<string>(SWITCHES);
    provide(switchBoard, board);
    runtime.admin.observe({
      entry({ agent, tenant }) {
        if (agent !== SWITCHES) return;
        board.forget(tenant);
        changes.publish(tenant);
      },
    });
    return changes.subscribe((tenant) => board.forget(tenant));
  },
};
