import { restoreState } from "../../actors/loading.ts";
import type { SessionDump } from "../../actors/transfer.ts";
import { isAgent } from "../../agent/agent-config.ts";
import { systemCaller } from "../../machines/gateway.ts";
import { messageOf, Problem } from "../../machines/problem.ts";
import { type EventInput, type ItemRecord, ROOT, stateName } from "../../machines/records.ts";
import type { SessionDefinition } from "../../machines/session.ts";
import type { SessionState } from "../../machines/state.ts";
import { type Input, transition } from "../../machines/transition.ts";
import { upgrade } from "../../machines/upgrade.ts";
import { frozen, HEAD, ORIGIN } from "../../store/reader.ts";
import { latestItems } from "./dump-rules.ts";
import { originOf } from "./stored.ts";

const LEFT_BEHIND = "It was still open when this session was forked, and the fork does not carry it on.";

/** The session as its owner would load it. It throws if this definition cannot carry it on. */
export function stateOf(definition: SessionDefinition, dump: SessionDump): SessionState {
  const open = [...latestItems(dump.journal).values()].filter((item) => item.open && item.id !== ROOT);
  const records = [...open, ...dump.effects, ...dump.faults].map((record) => [record.id, record] as const);
  const all = [[HEAD, dump.head] as const, [ORIGIN, originOf(dump)] as const, ...records];
  return restoreState(
    definition,
    dump.address,
    new Map(all.map(([name, record]) => [name, frozen<unknown>(record)])),
  ) as SessionState;
}

/** Ends, by ordinary steps, whatever a new fork's items still wait for. An agent that was at work then goes on. */
export function cutLooseEnds(
  definition: SessionDefinition,
  dump: SessionDump,
  now: number,
  members: readonly string[],
): SessionDump {
  const { address } = dump;
  const journal = [...dump.journal];
  const state = load(definition, dump);
  // With the source's `members`, its calls end because of the fork, and not as if those people had been removed.
  state.origin = { ...state.origin, members };
  const loaded = { items: new Map<string, ItemRecord>() };

  function step(input: Input): void {
    const result = transition({ definition, address, state, loaded, now }, input);
    if ("needs" in result) {
      const item = latestItems(journal).get(result.needs.item ?? "");
      if (!item)
        throw new Problem("not_possible", "The session cannot be forked at this position. Try an earlier one.");
      loaded.items.set(item.id, upgrade(definition, frozen(item)));
      step(input);
      return;
    }
    state.apply(result);
    journal.push(result.entry);
    loaded.items.clear();
  }
  const send = (event: EventInput): void => step({ kind: "event", caller: systemCaller(address.tenant), event });

  const calls = isAgent(definition) ? [...state.openIds("toolCall")] : [];
  const delegated = [...state.open.values()].some(({ data }) => (data as { child?: unknown }).child);
  const chartState = stateName(state.head.root.value);
  const halted = chartState === "paused" || chartState === "failed";
  const pauses = isAgent(definition) && !halted && (calls.length > 0 || delegated || chartState === "thinking");
  if (pauses) send({ type: "pause" });
  for (const item of calls) if (state.open.has(item)) send({ type: "fail", item, data: { reason: LEFT_BEHIND } });
  if (pauses && delegated) skip(send);

  for (const { id, item, name, mode } of dump.journal.flatMap(({ effects = [] }) => effects)) {
    const owner = item === ROOT ? state.head.root : state.open.get(item);
    if (!owner || !Object.values(owner.invokes ?? {}).includes(id)) continue;
    const { seq, version } = state.head;
    state.effects.set(id, { id, item, name, mode, kind: owner.kind, version, seq, changed: seq, attempt: 1 });
    step({ kind: "outcome", effect: id, outcome: { type: "failed", error: { code: "fork", message: LEFT_BEHIND } } });
  }
  if (pauses) send({ type: "resume" });
  return {
    ...dump,
    journal,
    head: state.head,
    effects: [...state.effects.values()],
    faults: [...state.faults.values()],
  };
}

/** A sub-agent answers only the session that asked it. It is refused if the model was not waiting for one. */
function skip(send: (event: EventInput) => void): void {
  try {
    send({ type: "skip" });
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
  }
}

function load(definition: SessionDefinition, dump: SessionDump): SessionState {
  try {
    return stateOf(definition, dump);
  } catch (error) {
    if (error instanceof Problem) throw error;
    // The cause may quote the session's data, which an operator may not see.
    throw Object.assign(
      new Problem("not_possible", "Today's code cannot load the session as it stood at this position."),
      { cause: messageOf(error) },
    );
  }
}
