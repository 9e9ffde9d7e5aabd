import { createContext, use } from "react";
import type { AgentDescription, SessionClient } from "troupe-runtime/client";
import type { Ref } from "../address.ts";

/** What every card of one session needs. */
export interface Scene {
  readonly of: Ref;
  readonly agent: AgentDescription | undefined;
  readonly send: SessionClient["send"];
}

export const SceneContext = createContext<Scene | undefined>(undefined);
export const useScene = (): Scene => use(SceneContext) as Scene;
