/** The step: one input and a session's records in, one change out. It has no I/O, clock or randomness. */

import { mayStart, notFound, personOf, senderIn } from "./access.ts";
import { authorise, eventData, obstacle } from "./admission.ts";
import { applyBuiltIn } from "./built-in-events.ts";
import { changeOf } from "./change.ts";
import { Draft } from "./draft.ts";
import { about, applyOutcome, type Outcome } from "./effect-rules.ts";
import { BUILT_IN_EVENTS, parseData, WOKE, writtenIfOther } from "./events.ts";
import { messageOf, Problem, type ProblemData } from "./problem.ts";
import {
  type Caller,
  type Delivery,
  type EffectRecord,
  type EventInput,
  type ItemRecord,
  type Origin,
  RELEASED,
  ROOT,
  revise,
  type SendRecord,
  STORAGE_FORMAT,
  type Start,
  type StoredEvent,
  stateName,
} from "./records.ts";
import { parseValue } from "./schemas.ts";
import { sameValue, seal, wellFormed, without } from "./seal.ts";
import type { Change, SessionState } from "./state.ts";
import { attributesAfter } from "./step-attributes.ts";
import { checkFinished } from "./synchronous.ts";
import { content } from "./view.ts";
import { type Ground, type Needs, Workspace } from "./workspace.ts";

export type Input = { readonly key?: string; readonly trace?: string } & (
  | {
      readonly kind: "event";
      readonly caller: Caller;
      /** Left out when the caller only starts the session. */
      readonly event?: EventInput;
      readonly topic?: string;
      /** Set when the session does not exist and this may start it. */
      readonly birth?: Start & { readonly uid: string };
    }
  | { readonly kind: "timer"; readonly item: string; readonly timer: string }
  | { readonly kind: "started"; readonly effect: string; readonly nonce: string }
  | { readonly kind: "outcome"; readonly effect: string; readonly outcome: Outcome }
  | { readonly kind: "refused"; readonly send: SendRecord; readonly problem: ProblemData }
  | { readonly kind: "caughtUp"; readonly send: string; readonly topic: string; readonly complete: boolean }
  /** The session has been loaded, and its `onWake` is due. */
  | { readonly kind: "woke" }
  /** Goes on record and reaches no handler. */
  | { readonly kind: "note"; readonly event: StoredEvent }
);

const ERROR_LENGTH = 4_000;

type EventArrival = Extract<Input, { kind: "event" }>;

/** Throws a `Problem` to refuse. A handler's own throw is no refusal: the event is stored, as a fault. */
export function transition(ground: Ground, input: Input): Change | { readonly needs: Needs } {
  const origin = ground.state?.origin ?? originOf(ground, input as EventArrival);
  const effect = input.kind === "started" || input.kind === "outcome" ? input.effect : undefined;
  const facts = { key: input.key, trace: input.trace, effect };
  const work = new Workspace(ground, origin);
  const draft = new Draft(work, input.kind === "event" ? personOf(input.caller) : undefined);
  let admitted = false;
  try {
    if (!ground.state) begin(work, draft);
    const deliveries = prepare(work, ground.state, input);
    admitted = true;
    for (const delivery of deliveries) draft.deliver(delivery);
    draft.runTasks();
    // A session that wakes only to be indexed is not moved on.
    if (input.kind !== "woke" || work.changed) draft.drain();
    if (!ground.state && !work.needs) checkParent(work, (input as EventArrival).caller);
    return work.needs ? { needs: work.needs } : changeOf(work, facts);
  } catch (thrown) {
    if (work.needs) return { needs: work.needs };
    if (thrown instanceof Problem && input.kind === "event") throw thrown;
    if (!admitted || !ground.state) throw thrown;
    const held = new Workspace(ground, origin);
    held.failed = true;
    const deliveries = prepare(held, ground.state, input);
    // An effect whose start could not be applied has not started.
    if (input.kind === "started") held.effects.clear();
    const id = `f${held.seq}`;
    const error = wellFormed(messageOf(thrown).slice(0, ERROR_LENGTH));
    held.faults.set(id, {
      id,
      seq: held.seq,
      at: held.now,
      type: held.event.type,
      error,
      deliveries: input.kind === "started" ? [] : deliveries,
    });
    return { ...changeOf(held, { ...facts, error }), thrown };
  }
}

/** Whether a session that has just been loaded needs the step `woke`. It is tried, and nothing of the trial is kept. */
export function changesOnWaking(
  ground: Ground & { readonly state: SessionState },
): boolean | { readonly needs: Needs } {
  const { definition, state } = ground;
  if (!definition.handlers.has(WOKE) && !definition.attributes) return false;
  // An operator's retry runs a hook that has failed, so each load need not record the failure again.
  if ([...state.faults.values()].some(({ type }) => type === WOKE)) return false;
  const work = new Workspace(ground, state.origin);
  const draft = new Draft(work, undefined);
  try {
    for (const delivery of prepare(work, state, { kind: "woke" })) draft.deliver(delivery);
    draft.runTasks();
    const changes = work.changed || !sameValue(attributesAfter(work), state.head.attributes);
    return work.needs ? { needs: work.needs } : changes;
  } catch {
    return work.needs ? { needs: work.needs } : true;
  }
}

function checkParent({ definition, origin }: Workspace, { system, relayed }: Caller): void {
  if (definition.childOnly && !origin.parentage && (!system || relayed))
    throw new Problem("forbidden", `A session of "${definition.name}" can be started only by its parent.`);
}

function originOf({ definition, now }: Ground, { caller, birth, event }: EventArrival): Origin {
  if (!birth || event?.item !== undefined) throw notFound();
  if (!mayStart(definition, caller)) {
    throw event
      ? notFound()
      : new Problem("forbidden", `None of your roles may start a session of "${definition.name}".`);
  }
  if (event && birth.input === undefined && definition.input && parseValue(definition.input, undefined).error) {
    throw new Problem(
      "not_found",
      `There is no such session. "${definition.name}" needs input: start the session first.`,
    );
  }
  const input = birth.parsed ? birth.input : parseData(definition.input, birth.input, "The session's input");
  const written = birth.parsed ? undefined : writtenIfOther(birth.input, input);
  const by = personOf(caller);
  const members = by.system ? [] : [by.sub];
  const origin = seal({ format: STORAGE_FORMAT, uid: birth.uid, at: now, by, input, written, members });
  const starter = { ...caller, roles: caller.roles.filter((role) => definition.roles.get(role)?.start) };
  try {
    senderIn(definition, origin, starter);
  } catch {
    throw new Problem("forbidden", "Your roles do not reach a session with this input.");
  }
  return origin;
}

function begin(work: Workspace, draft: Draft): void {
  const { root, onStart } = work.definition;
  draft.create(ROOT, root, seal(root.schema?.parse({}) ?? {}));
  checkFinished(onStart?.(draft), "hook", "onStart");
  draft.runTasks();
}

/** Does the input's own bookkeeping, which runs no handler, and returns what handlers must be told. */
function prepare(work: Workspace, state: SessionState | undefined, input: Input): readonly Delivery[] {
  const { seq, now: at } = work;
  switch (input.kind) {
    case "event":
      return admit(work, state, input);
    case "timer": {
      const item = work.item(input.item) as ItemRecord;
      work.event = { type: "timer.fired", item: item.id, data: { timer: input.timer } };
      work.put(revise({ ...item, timers: without(item.timers, input.timer) }));
      return [{ item: item.id, event: { ...(item.timers?.[input.timer]?.event as { type: string }), seq, at } }];
    }
    case "started": {
      const effect = work.effect(input.effect) as EffectRecord;
      work.event = { type: "effect.started", item: effect.item };
      work.effects.set(effect.id, { ...effect, started: input.nonce, changed: seq });
      return [{ item: effect.item, event: about(work, effect, "effect.started") }];
    }
    case "outcome": {
      const effect = work.effect(input.effect);
      const outcome = seal(input.outcome);
      work.event = { type: `effect.${effect ? outcome.type : "late"}`, item: effect?.item, data: outcome };
      return effect ? applyOutcome(work, effect, outcome) : [];
    }
    case "refused": {
      const { id, item, to, event } = input.send;
      work.event = { type: "send.refused", item, data: seal({ send: id, to, event, problem: input.problem }) };
      return [{ item: state?.open.has(item) ? item : ROOT, event: { ...work.event, seq, at } }];
    }
    case "caughtUp":
      work.caughtUp = input.send;
      work.event = { type: "topic.caughtUp", data: seal({ topic: input.topic, complete: input.complete }) };
      return [{ item: ROOT, event: { ...work.event, seq, at } }];
    case "woke":
      work.event = { type: WOKE, data: seal({ format: work.origin.format }) };
      return [{ item: ROOT, event: { ...work.event, seq, at } }];
    case "note":
      work.event = seal(input.event);
      if (input.event.type === RELEASED) work.origin = { ...work.origin, held: undefined };
      return [];
  }
}

function admit(
  work: Workspace,
  state: SessionState | undefined,
  { caller, event, topic }: EventArrival,
): readonly Delivery[] {
  const { definition } = work;
  const sender = senderIn(definition, work, caller);
  if (!event) {
    work.event = { type: "session.started", sender };
    return [];
  }
  const { type } = event;
  const target = work.item(event.item ?? ROOT);
  const data = eventData(authorise(definition, caller, sender, event, target), event);
  if (!target) throw notFound("item");
  const written = writtenIfOther(event.data, data);
  work.event = { type, data, item: event.item, sender, topic, written };
  if (Object.hasOwn(BUILT_IN_EVENTS, type)) return applyBuiltIn(work, state, caller, target);

  const delivered = { type, data, written, sender, topic, seq: work.seq, at: work.now };
  const kind = work.kind(target.kind);
  const reason = obstacle(definition, kind, target, delivered);
  if (reason === undefined) return [{ item: event.item, event: delivered }];
  if (typeof reason !== "string") throw new Problem("forbidden", reason.forbidden);
  const sees = caller.system || target.id === ROOT || content(kind, target, sender) !== undefined;
  throw sees
    ? new Problem("not_possible", reason, { state: stateName(target.value) })
    : new Problem("not_possible", `The item cannot take "${type}" now.`);
}
