/** `troupe-runtime/engine`: enough to build a durable actor of any shape. docs/engine.md describes it. */
export type * from "./agent/engine.ts";
export {
  ATTENTION,
  adminService,
  DefinitionError,
  defineEffect,
  defineItem,
  defineSession,
  EffectError,
  jsonForm,
  LIMITS,
  Problem,
  readJson,
  startRuntime,
  systemCaller,
  systemClock,
  writeJson,
} from "./agent/engine.ts";
