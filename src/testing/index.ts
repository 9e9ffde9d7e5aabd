export type { PromiseOptions } from "./promises/check.ts";
export { checkRaces, RaceFailure, type RaceOptions, type RaceReport } from "./races/races.ts";
export type { RaceScene, RaceSeat, RaceStage } from "./races/stage.ts";
export {
  type Script,
  type ScriptedAnswer,
  type ScriptedModel,
  type ScriptedReply,
  scriptedModel,
} from "./scripted-model.ts";
export { createStage, type FireOptions, type Seat, type SeatOptions, type Stage, type StageOptions } from "./stage.ts";
export { type ProviderAnswer, type ProviderRequest, type StrictProvider, strictProvider } from "./strict-provider.ts";
export { type VirtualClock, virtualClock } from "./virtual-clock.ts";
