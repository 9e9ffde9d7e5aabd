import { type Extension, settlingService } from "../engine.ts";
import { settleTree } from "./settling.ts";

/** Makes a caller who waits for a session wait for its sub-agents too. */
export const delegationExtension: Extension = {
  name: "troupe.delegation",
  setUp: (runtime, provide) => provide(settlingService, (address, own) => settleTree(runtime, address, own)),
};
