/** The end of a step: what its workspace holds becomes one journal entry, a new head and changes to the index. */
import { diffAttributeRows } from "./attribute-keys.ts";
import { systemCaller } from "./gateway.ts";
import {
  diffRows,
  faultRows,
  type IndexRows,
  listRows,
  originKeys,
  originRows,
  topicRows,
  unknownRows,
} from "./index-keys.ts";
import {
  type EffectRecord,
  type ItemRecord,
  type JournalEntry,
  type Revision,
  ROOT,
  type SendRecord,
  STORAGE_FORMAT,
} from "./records.ts";
import { seal, some } from "./seal.ts";
import type { Change } from "./state.ts";
import { attributesAfter } from "./step-attributes.ts";
import { checkFinished } from "./synchronous.ts";
import { subjectOf, type Workspace } from "./workspace.ts";

/** Gathers the journal entry and everything that commits with it. */
export function changeOf(work: Workspace, about: Pick<JournalEntry, "key" | "effect" | "trace" | "error">): Change {
  const { seq, address, event } = work;
  const state = work.state;
  const index = new Map<string, string | null>();
  if (!work.root.open && work.origin.topics) work.origin = { ...work.origin, topics: undefined };
  // From here on, a node of an earlier release declines the session.
  if (work.origin.format < STORAGE_FORMAT) work.origin = { ...work.origin, format: STORAGE_FORMAT };
  if (work.definition.holdsStart && !work.failed) holdStarts(work);
  const origin = work.origin === state?.origin ? undefined : work.origin;
  if (!state) for (const key of originKeys(address, work.origin)) index.set(key, "");
  else if (origin) diffRows(index, originRows(address, state.origin), originRows(address, origin));

  const items: ItemRecord[] = [];
  for (const item of work.items.values()) items.push(finishItem(work, item, index));
  let effects: Pick<EffectRecord, "id" | "item" | "name" | "mode">[] | undefined;
  let ended: string[] | undefined;
  for (const [id, effect] of work.effects) {
    const before = state?.effects.get(id);
    if (effect && !before)
      effects = [...(effects ?? []), { id, item: effect.item, name: effect.name, mode: effect.mode }];
    if (before?.streams && !effect) ended = [...(ended ?? []), id];
    diffRows(index, unknownRows(address, before), unknownRows(address, effect));
  }
  for (const [id, fault] of work.faults)
    diffRows(index, faultRows(address, state?.faults.get(id)), faultRows(address, fault));

  const subject = event.item === undefined ? undefined : work.peek(event.item);
  const causing = about.effect === undefined ? undefined : state?.effects.get(about.effect);
  const { run, turn } = causing ?? (subject?.run === undefined ? work.cause : subject);
  const isFact = work.raised.length > 0 || (event.item === undefined && work.definition.listeners.has(event.type));
  const entry: JournalEntry = {
    seq,
    at: work.now,
    event,
    run,
    turn,
    key: about.key,
    effect: about.effect,
    trace: about.trace,
    error: about.error,
    origin,
    items: some(items),
    effects,
    ended,
    sends: some(work.sends)?.map(({ id, to, event }) => ({ id, to, event })),
    raised: some(work.raised),
    log: some(work.log),
    reply: work.reply,
  };
  // A run stays in the trace that it began in, whichever requests reach it later.
  const sameRun = state?.head.run !== undefined && (work.cause.run ?? state.head.run) === state.head.run;
  const earlier = sameRun || about.effect !== undefined ? state?.head.trace : undefined;
  const trace = sameRun ? earlier : (about.trace ?? earlier);
  const sends: SendRecord[] = work.sends.map((send) => ({ ...send, run: work.cause.run ?? state?.head.run, trace }));
  for (const [topic, since] of work.newCatchUps()) sends.push(catchUp(work, topic, since));
  const head = {
    trace,
    seq,
    version: work.definition.root.version,
    kindVersions: work.definition.kindVersions,
    items: work.itemCount,
    serial: work.serial,
    lastFact: isFact ? seq : state?.head.lastFact,
    run: work.cause.run,
    turn: work.cause.turn,
    runAt: work.cause.run === undefined ? undefined : work.runAt,
    attributes: work.failed ? state?.head.attributes : attributesAfter(work),
    root: items.find((item) => item.id === ROOT) ?? work.root,
  };
  diffAttributeRows(index, address, work.origin, state?.head, head);
  return { entry, head, effects: work.effects, faults: work.faults, sends, index, caughtUp: work.caughtUp };
}

function finishItem(work: Workspace, item: Revision, index: Map<string, string | null>): ItemRecord {
  item.data = seal(item.data);
  const before = work.stored(item.id);
  const rows = work.failed ? before?.index : rowsOf(work, item);
  diffRows(index, before?.index, rows);
  item.index = rows;
  item.changed = before && work.seq;
  item.was = before && (before.changed ?? before.seq);
  return item;
}

function rowsOf(work: Workspace, item: ItemRecord): IndexRows | undefined {
  if (work.origin.fork) return undefined;
  const { id, at, kind, topics } = item;
  const entries = checkFinished(work.definition.kinds.get(kind)?.index?.(subjectOf(item)), "index of", kind);
  const rows = entries?.length ? listRows(work.address, id, at, entries) : undefined;
  return topics?.length ? { ...rows, ...topicRows(work.address, id, topics) } : rows;
}

/** Marks the effects that the session holds, and frees those that it no longer does. */
function holdStarts(work: Workspace): void {
  const root = subjectOf(work.root);
  const review = (effect: EffectRecord): void => {
    const awaitsStart = effect.gated && effect.started === undefined && !effect.cancelled && !effect.unknown;
    const held = (awaitsStart && work.definition.holdsStart?.(root, effect)) || undefined;
    if (held !== effect.held) work.effects.set(effect.id, { ...effect, held, changed: work.seq });
  };
  for (const effect of work.effects.values()) if (effect) review(effect);
  for (const effect of work.state?.effects.values() ?? []) if (!work.effects.has(effect.id)) review(effect);
}

/** A catch-up goes through the outbox as a send does, so it leaves after its subscription is stored, and survives. */
function catchUp(work: Workspace, topic: string, catchUpFrom: number): SendRecord {
  const id = work.mint("s");
  const { serial, seq } = work;
  const as = systemCaller(work.address.tenant);
  return { id, serial, seq, key: id, item: ROOT, to: { topic }, event: { type: "topic.catchUp" }, as, catchUpFrom };
}
