/** A session's journal as the events of @statelyai/inspect. Each item is an actor, and a child of the session's. */
import type { StatelyInspectionEvent, StatelySnapshotEvent } from "@statelyai/inspect";
import { numbered } from "../../actors/loading.ts";
import {
  type Address,
  type Caller,
  type ItemRecord,
  type JournalEntry,
  Problem,
  type Runtime,
  type SessionRef,
} from "../../agent/engine.ts";
import type { EventSink } from "../../http/event-stream.ts";
import { notFound } from "../../machines/access.ts";
import { sessionKey } from "../../machines/address.ts";
import { type Head, ROOT } from "../../machines/records.ts";
import { outline } from "../../machines/view.ts";
import { HEAD } from "../../store/reader.ts";
import { type MachineJson, machinesOf } from "./machines.ts";

/** The release of @statelyai/inspect whose events these are. */
const PROTOCOL = "0.7.2";
/** A feed begins this many journal entries back, and with at most as many older items that are still open. */
const PAST = 200;

/** Resolves with the function that stops it. With `data`, the caller must be an auditor too, and the read is recorded. */
export async function inspect(
  runtime: Runtime,
  caller: Caller,
  of: SessionRef,
  data: boolean,
  sink: EventSink,
): Promise<() => void> {
  if (data && !caller.roles.includes("auditor"))
    throw new Problem("forbidden", "Only auditors can inspect a session's data.");
  const address = { tenant: caller.tenant, ...of };
  let latest = 0;
  let sent: number | undefined;
  let feed: Feed | undefined;
  let reading = false;
  let stopped = false;
  async function catchUp(): Promise<void> {
    if (reading || sent === undefined) return;
    reading = true;
    try {
      while (sent < latest && !stopped) {
        const entries: JournalEntry[] = await runtime.admin.reader(address).range(sent, Math.min(latest, sent + 20));
        for (const entry of entries) feed?.entry(data ? entry : outline(entry));
        sent += entries.length;
      }
    } catch (error) {
      sink.end(error instanceof Problem ? error : new Problem("unavailable", "The journal could not be read."));
    }
    reading = false;
  }
  // The watch checks access and says when there is more. It shows nothing, so an operator's is enough.
  const unwatch = await runtime.watch({ ...caller, roles: caller.roles.filter((role) => role === "operator") }, of, {
    frame(frame) {
      if ("seq" in frame) latest = Math.max(latest, frame.seq);
      void catchUp();
    },
    end: (problem) => sink.end(problem),
  });
  try {
    if (data) await runtime.admin.note(address, "audit.read", caller, { what: "inspect" });
    const reader = runtime.admin.reader(address);
    const records = await reader.parse((await reader.hot()).records);
    const head = records.get(HEAD) as Head | undefined;
    if (!head) throw notFound();
    const from = Math.max(0, head.seq - PAST);
    const older = numbered<ItemRecord>(records, "i").filter(({ changed, seq }) => (changed ?? seq) <= from);
    feed = new Feed(address, machinesOf(await runtime.definitionOf(address)), data, (event) => sink.send(event));
    for (const item of [head.root, ...older.slice(-PAST)]) feed.announce(item, item.at);
    sent = from;
    void catchUp();
  } catch (error) {
    unwatch();
    throw error;
  }
  return () => {
    stopped = true;
    unwatch();
  };
}

class Feed {
  readonly #address: Address;
  readonly #rootId: string;
  readonly #definitions: ReadonlyMap<string, string>;
  readonly #data: boolean;
  readonly #send: (event: StatelyInspectionEvent) => void;
  /** Only open items, so that it does not grow with the session's length. */
  readonly #announced = new Set<string>();
  #serial = 0;

  constructor(
    address: Address,
    machines: Record<string, MachineJson>,
    data: boolean,
    send: (event: StatelyInspectionEvent) => void,
  ) {
    this.#address = address;
    this.#rootId = sessionKey(address);
    this.#definitions = new Map(Object.entries(machines).map(([kind, machine]) => [kind, JSON.stringify(machine)]));
    this.#data = data;
    this.#send = send;
  }

  announce(item: ItemRecord, at: number): void {
    const { id, kind, value } = item;
    const chartless = { id: kind, initial: value, states: { [String(value)]: {} } };
    this.#announced.add(id);
    this.#send({
      type: "@xstate.actor",
      ...this.#about(id, at),
      name: id === ROOT ? this.#address.agent : `${kind} ${id}`,
      parentId: id === ROOT ? undefined : this.#rootId,
      definition: this.#definitions.get(kind) ?? JSON.stringify(chartless),
      snapshot: this.#snapshot(item),
    });
  }

  entry({ at, event: { type, data, sender, item = ROOT }, items = [] }: JournalEntry): void {
    const event = { type, data, sender: sender?.sub };
    for (const changed of items) if (!this.#announced.has(changed.id)) this.announce(changed, at);
    const target = this.#announced.has(item) ? item : ROOT;
    this.#send({ type: "@xstate.event", ...this.#about(target, at), event, sourceId: undefined });
    for (const changed of items) {
      this.#send({
        type: "@xstate.snapshot",
        ...this.#about(changed.id, at),
        event,
        snapshot: this.#snapshot(changed),
      });
      if (!changed.open && changed.id !== ROOT) this.#announced.delete(changed.id);
    }
  }

  #snapshot({ value, open, data }: ItemRecord): StatelySnapshotEvent["snapshot"] {
    const shown = { value, context: (this.#data && data) || {}, output: undefined, error: undefined };
    return { ...shown, status: open ? "active" : "done" };
  }

  #about(
    item: string,
    at: number,
  ): Pick<StatelySnapshotEvent, "id" | "rootId" | "sessionId" | "createdAt" | "_version"> {
    const rootId = this.#rootId;
    const sessionId = item === ROOT ? rootId : `${rootId}/${item}`;
    return { id: String(++this.#serial), rootId, sessionId, createdAt: String(at), _version: PROTOCOL };
  }
}
