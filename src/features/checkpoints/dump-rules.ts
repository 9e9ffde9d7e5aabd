/** What an imported session must be like before it is stored. Its names become record names and index keys. */
import { z } from "zod";
import type { SessionDump } from "../../actors/transfer.ts";
import { isJson } from "../../agent/models/portable-request.ts";
import { describeIssues } from "../../machines/events.ts";
import { entryOfValue } from "../../machines/index-keys.ts";
import { LIMITS } from "../../machines/limits.ts";
import { Problem } from "../../machines/problem.ts";
import { type ItemRecord, itemNumber, ROOT } from "../../machines/records.ts";
import { STORAGE_FORMAT } from "../../store/store.ts";

/** Stored values may be as deep as the limit, inside the records that hold them. */
const MAX_DEPTH = 2 * LIMITS.jsonDepth;

const name = z
  .string()
  .min(1)
  .max(LIMITS.nameLength)
  .regex(/^\P{Surrogate}*$/u);
const count = z.number().int().min(0);
const id = (pattern: string): z.ZodString => z.string().regex(new RegExp(`^(${pattern})$`));
const caller = z.object({ sub: z.string(), tenant: name, roles: z.array(z.string()) });
const event = z.object({ type: z.string() });
const listed = z.object({ except: z.array(z.unknown()).optional() });
const isListable = (value: string): boolean => isJson(value) && listed.safeParse(entryOfValue(value)).success;
const index = z
  .record(id("[!-.0-~]+/(t|l/[!-.0-~]+/[!-.0-~]+)/[!-.0-~]*(/[!-.0-~]+){3}"), z.string())
  .refine(
    (rows) => Object.entries(rows).every(([key, value]) => (key.split("/")[1] === "t" ? !value : isListable(value))),
    "has an entry that no list could show",
  );

const item = z.object({
  id: id(`i[1-9]\\d*|${ROOT}`),
  kind: z.string(),
  value: z.union([z.string(), z.record(z.string(), z.unknown())]),
  seq: count,
  at: z.number(),
  timers: z.record(z.string(), z.object({ at: z.number(), event })).optional(),
  index: index.optional(),
});

const origin = z.object({
  format: count.max(STORAGE_FORMAT),
  uid: id("[\\w-]{1,64}"),
  at: count,
  by: caller,
  members: z.array(name).max(LIMITS.members),
  topics: z.array(name).max(LIMITS.topics).optional(),
});

const dump = z.object({
  format: count.max(STORAGE_FORMAT, `is later than ${STORAGE_FORMAT}, the last that this Troupe reads`),
  address: z.object({ tenant: name, agent: name, session: name }),
  head: z.object({ seq: count, version: count, items: count, serial: count, root: item }),
  journal: z.array(
    z.object({
      seq: count,
      at: z.number(),
      event,
      key: id("k[!-~]+").optional(),
      origin: origin.optional(),
      items: z.array(item).optional(),
      effects: z.array(z.object({ id: id("e\\d+") })).optional(),
    }),
  ),
  effects: z.array(
    z.object({
      id: id("e\\d+"),
      item: item.shape.id,
      kind: z.string(),
      name: z.string(),
      mode: z.enum(["read", "idempotent", "once"]),
      attempt: count,
      seq: count,
      changed: count,
      notBefore: z.number().optional(),
    }),
  ),
  faults: z.array(z.object({ id: id("f\\d+"), seq: count, at: z.number(), deliveries: z.array(z.object({ event })) })),
  sends: z.array(
    z.object({
      id: id("s\\d+|d[\\w-]+"),
      serial: count,
      seq: count,
      key: id("[!-~]+"),
      to: z.union([z.object({ topic: name }), z.object({ agent: name, session: name })]),
      event,
      as: caller,
    }),
  ),
  inbox: z.array(z.object({ caller, event, key: name })),
});

/** Throws unless the session is whole, and everyone in it belongs to this tenant. */
export function checkDump(given: SessionDump, tenant: string): void {
  const parsed = dump.safeParse(given);
  if (!parsed.success) refuse(describeIssues(parsed.error).slice(0, 500));
  const { address, head, journal } = given;
  if (address.tenant !== tenant) throw new Problem("forbidden", "The session was exported from another tenant.");
  if (journal.length !== head.seq || journal.some(({ seq }, at) => seq !== at + 1) || !journal[0]?.origin)
    refuse("its journal is not whole");
  const numbers = [...latestItems(journal).keys()].filter((other) => other !== ROOT).map(itemNumber);
  if (numbers.length !== head.items || numbers.some((number) => number > head.items))
    refuse("its items do not match its head");
  checkCallers(given, tenant, 0);
}

/** The last version of each item, the root too. */
export function latestItems(journal: SessionDump["journal"]): Map<string, ItemRecord> {
  return new Map(journal.flatMap(({ items = [] }) => items).map((record) => [record.id, record]));
}

/** Runs, calls and sends each keep the identity that they act for, wherever their data puts it. */
function checkCallers(value: unknown, tenant: string, depth: number): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > MAX_DEPTH) refuse(`it is nested more than ${MAX_DEPTH} deep`);
  if ("sub" in value && "tenant" in value && value.tenant !== tenant)
    throw new Problem("forbidden", "The session acts for someone of another tenant.");
  for (const inner of Object.values(value)) checkCallers(inner, tenant, depth + 1);
}

function refuse(why: string): never {
  throw new Problem("invalid_request", `The session is not valid: ${why}.`);
}
