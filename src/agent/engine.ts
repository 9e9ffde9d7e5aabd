/** What agents, triggers and features use of the engine. `src/engine.ts` makes a part of it public. */
export { type Clock, monotonicMs, sleep, systemClock } from "../actors/clock.ts";
export type { Logger, Observer, Tuning } from "../actors/node.ts";
export type { Archive, SessionDump } from "../actors/transfer.ts";
export type { AroundEffect, EffectCall } from "../effects/job.ts";
export type { Extension } from "../http/extension.ts";
export { holdsAny, mayStart, notFound, rolesIn, senderIn } from "../machines/access.ts";
export { type Address, addressFor, type SessionRef, sessionKey } from "../machines/address.ts";
export { type Attribute, type Attributes, type AttributeType, BUILT_IN_ATTRIBUTES } from "../machines/attributes.ts";
export { type Backoff, backoffMs } from "../machines/backoff.ts";
export { matches } from "../machines/chart.ts";
export { type Duration, toMs } from "../machines/duration.ts";
export {
  checkEffect,
  defineEffect,
  type Effect,
  type EffectContext,
  type EffectDefinition,
  EffectError,
  type EffectFailure,
  type EffectFamily,
  type EffectLimit,
  type EffectOptions,
  type Effects,
  type LogRecord,
  type Reconciled,
} from "../machines/effect.ts";
export {
  type DataOf,
  describeIssues,
  type EventDefinition,
  type EventDefinitions,
  type EventOf,
  type EventToSend,
  type NoEvents,
  parseBriefly,
  type RuntimeEvent,
} from "../machines/events.ts";
export * from "../machines/gateway.ts";
export { ATTENTION } from "../machines/index-keys.ts";
export {
  type ActionArgs,
  type AnyItemKind,
  defineItem,
  type IndexEntry,
  type ItemKind,
  type ItemTypes,
  isNewItem,
  type Migration,
  type NewItem,
  type Refusal,
  type Subject,
  type ViewArgs,
} from "../machines/item.ts";
export { type JsonForm, jsonForm, readJson, writeExactJson, writeJson } from "../machines/json.ts";
export { LIMITS } from "../machines/limits.ts";
export { isDeeper } from "../machines/nesting.ts";
export { DefinitionError, messageOf, Problem, type ProblemCode, type ProblemData } from "../machines/problem.ts";
export type { AttributeValue, Parentage, Start } from "../machines/records.ts";
export {
  type Caller,
  type Cause,
  type Delivered,
  type EffectMode,
  type EventInput,
  type Head,
  type ItemRecord,
  itemId,
  itemNumber,
  type JournalEntry,
  type Origin,
  ROOT,
  type Sender,
  type StateValue,
  stateName,
} from "../machines/records.ts";
export { checkSchema, jsonSchemaOf, parseValue } from "../machines/schemas.ts";
export { sameValue, seal, sealResult, wellFormed } from "../machines/seal.ts";
export type { HeldEffect } from "../machines/session.ts";
export {
  BUILT_IN_ROLES,
  type BuiltInRole,
  type Claims,
  defineSession,
  type Handlers,
  type ItemChange,
  type Parsed,
  type RoleDefinition,
  type SessionDefinition,
  type SessionTypes,
} from "../machines/session.ts";
export type { Item, ItemOf, Step, StepSendOptions, SubscribeOptions } from "../machines/step.ts";
export { checkOptions, checkSynchronous, hint, optionsOf } from "../machines/strict-options.ts";
export { copyOf } from "../machines/wire.ts";
export { type Admin, adminService } from "../runtime/admin.ts";
export type { Provide, Teardown } from "../runtime/app.ts";
export { type EmbeddedOptions, startRuntime } from "../runtime/embedded.ts";
export type { Frame } from "../runtime/frames.ts";
export type { App } from "../runtime/runtime.ts";
export {
  archiveService,
  clockService,
  type NodeRole,
  Runtime,
  type RuntimeOptions,
  type RuntimeStats,
} from "../runtime/runtime.ts";
export { type Arrival, type Screening, screeningService } from "../runtime/screening.ts";
export { SETTLE_MS, settlingService } from "../runtime/sessions.ts";
export type { Watcher } from "../runtime/watch.ts";
export { shortDigest } from "../store/digest.ts";
export type { Reader } from "../store/reader.ts";
