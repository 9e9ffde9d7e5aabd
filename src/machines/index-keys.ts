/** The layout of the ordered index. Every key starts with its tenant and ends with its session and item. */

import { type Address, checkName, keyPart } from "./address.ts";
import type { IndexEntry } from "./item.ts";
import { writeJson } from "./json.ts";
import { type EffectRecord, type FaultRecord, type Origin, ROOT, rootOf } from "./records.ts";

export type IndexRows = Record<string, string>;

/** The list of what needs an operator: unknown outcomes, failed events, dead letters, sessions set aside. */
export const ATTENTION = "attention";
/** The list of what waits for a person: approvals, questions, and any item that adds itself. */
export const INBOX = "inbox";
/** The audience under which entries that name no role are kept. */
export const SYSTEM_AUDIENCE = "~";

const END_OF_TIME = 36 ** 9 - 1;

/** Every key is new to the JavaScript engine, which would make a class for each on an ordinary object. */
function noRows(): IndexRows {
  return Object.create(null);
}

/** The part of a key that sorts later times first. */
export function newestFirst(at: number): string {
  return (END_OF_TIME - Math.floor(at)).toString(36).padStart(9, "0");
}

/** When the item of a list's row was made. The row must have the default order. */
export function timeOfKey(key: string): number {
  return END_OF_TIME - Number.parseInt(key.split("/").at(-4) ?? "", 36);
}

/** Covers a list's rows for every role. */
export function listPrefix(tenant: string, list: string): string {
  return `${keyPart(tenant)}/l/${keyPart(list)}/`;
}

export const prefixes = {
  byAge: (tenant: string, agent: string): string => `${keyPart(tenant)}/a/${agent}/`,
  byId: (tenant: string, agent: string): string => `${keyPart(tenant)}/i/${agent}/`,
  byMember: (tenant: string, agent: string, sub: string): string => `${keyPart(tenant)}/m/${agent}/${keyPart(sub)}/`,
  /** A child's members are not stored with it, so it is listed under the empty name, which nobody has. */
  children: (tenant: string, agent: string): string => `${keyPart(tenant)}/m/${agent}//`,
  topic: (tenant: string, topic: string): string => `${keyPart(tenant)}/t/${keyPart(topic)}/`,
  anyList: (tenant: string, list: string): string => `${keyPart(tenant)}/l/${keyPart(list)}/`,
  list: (tenant: string, list: string, role: string): string =>
    `${keyPart(tenant)}/l/${keyPart(list)}/${keyPart(role)}/`,
};

/** The session's id, from a key of one of the three lists of sessions. */
export function sessionOfKey(key: string): string {
  return decodeURIComponent(key.slice(key.lastIndexOf("/") + 1));
}

/** Where a key of a topic or a list points. */
export function itemOfKey(key: string): { agent: string; session: string; item: string } {
  const [agent = "", session = "", item = ""] = key.split("/").slice(-3);
  return { agent, session: decodeURIComponent(session), item };
}

/** The keys under which a session is listed for what its origin says. Each has an empty value. */
export function originKeys(address: Address, origin: Origin): string[] {
  const { tenant, agent } = address;
  const id = keyPart(address.session);
  const aged = `${newestFirst(origin.at)}/${id}`;
  const keys = [prefixes.byAge(tenant, agent) + aged, prefixes.byId(tenant, agent) + id];
  for (const sub of origin.members) keys.push(prefixes.byMember(tenant, agent, sub) + aged);
  if (rootOf(origin)) keys.push(prefixes.children(tenant, agent) + aged);
  if (origin.topics && !origin.fork) keys.push(...Object.keys(topicRows(address, ROOT, origin.topics)));
  return keys;
}

export function originRows(address: Address, origin: Origin): IndexRows {
  const rows = noRows();
  for (const key of originKeys(address, origin)) rows[key] = "";
  return origin.held ? { ...rows, ...attentionRows(address, "held", 0, { need: "held" }) } : rows;
}

export function topicRows(address: Address, item: string, topics: readonly string[]): IndexRows {
  const rows = noRows();
  for (const topic of topics)
    rows[prefixes.topic(address.tenant, checkName("topic", topic)) + tail(address, item)] = "";
  return rows;
}

/** A row of a list holds its summary alone, unless it leaves someone out or could be taken for one that does. */
const EXCEPTING = '["~except",';

function listValue(summary: unknown = null, except: readonly string[] = []): string {
  const plain = writeJson(summary);
  return except.length > 0 || plain.startsWith(EXCEPTING) ? `${EXCEPTING}${JSON.stringify(except)},${plain}]` : plain;
}

export function entryOfValue(value: string): Pick<IndexEntry, "except" | "summary"> {
  if (!value.startsWith(EXCEPTING)) return { summary: JSON.parse(value) };
  const [, except, summary] = JSON.parse(value) as [string, string[], unknown];
  return { except, summary };
}

export function listRows(address: Address, item: string, at: number, entries: readonly IndexEntry[]): IndexRows {
  const rows = noRows();
  for (const { list, audience, except, summary, order } of entries) {
    const value = listValue(summary, except);
    const suffix = `${order === undefined ? newestFirst(at) : keyPart(order)}/${tail(address, item)}`;
    for (const role of audience.length ? audience : [SYSTEM_AUDIENCE]) {
      rows[prefixes.list(address.tenant, list, role) + suffix] = value;
    }
  }
  return rows;
}

export function attentionRows(address: Address, id: string, at: number, summary: object): IndexRows {
  return listRows(address, id, at, [{ list: ATTENTION, audience: ["operator"], summary: { ...summary, at } }]);
}

export function unknownRows(address: Address, effect: EffectRecord | null | undefined): IndexRows | undefined {
  if (!effect?.unknown) return undefined;
  const { id, item, kind, name, unknown, reference } = effect;
  const summary = { need: "unknown", item, effect: id, kind, name, failure: unknown.failure, reference };
  return attentionRows(address, `${item}.${id}`, unknown.at, summary);
}

export function faultRows(address: Address, fault: FaultRecord | null | undefined): IndexRows | undefined {
  return fault
    ? attentionRows(address, fault.id, fault.at, { need: "failedEvent", seq: fault.seq, type: fault.type })
    : undefined;
}

/** Adds to `changes` what turns the rows `before` into the rows `after`. */
export function diffRows(
  changes: Map<string, string | null>,
  before: Readonly<IndexRows> | undefined,
  after: Readonly<IndexRows> | undefined,
): void {
  for (const key in before) if (after?.[key] === undefined) changes.set(key, null);
  for (const key in after) if (before?.[key] !== after[key]) changes.set(key, after[key] as string);
}

function tail({ agent, session }: Address, item: string): string {
  return `${agent}/${keyPart(session)}/${item}`;
}

/** The same rows of a topic or a list, for a session at this address. Rows from elsewhere cannot point elsewhere. */
export function rehome(rows: Readonly<IndexRows>, address: Address): IndexRows {
  const moved = Object.entries(rows).map(([key, value]) => {
    const parts = key.split("/");
    return [[keyPart(address.tenant), ...parts.slice(1, -3), tail(address, parts.at(-1) as string)].join("/"), value];
  });
  return Object.fromEntries(moved);
}
