import { z } from "zod";
import { durableName, timerEvent } from "./durable-machine.ts";
import { messageOf, Problem } from "./problem.ts";
import type { ItemRecord, Timer, Versioned } from "./records.ts";
import { schemasWithin } from "./schema-forms.ts";
import { parseValue } from "./schemas.ts";
import { seal } from "./seal.ts";
import type { SessionDefinition } from "./session.ts";

export function newerVersion(what: string, stored: number, known: number): Problem {
  return new Problem("newer_version", `${what} is stored at version ${stored}, and this node knows only ${known}.`);
}

/** Why this definition must leave a session or an effect to newer code, if it must. */
export function writtenByNewer({ root, kinds }: SessionDefinition, stored: Versioned): Problem | undefined {
  if (stored.version > root.version) return newerVersion("The session", stored.version, root.version);
  if (!stored.kindVersions) return undefined;
  for (const [name, version] of Object.entries(stored.kindVersions)) {
    const known = kinds.get(name)?.version ?? version;
    if (version > known) return newerVersion(`The ${name}`, version, known);
  }
  return undefined;
}

/** Brings a stored item to its kind's version. It throws if an open item has nowhere to stand in today's chart. */
export function upgrade(definition: SessionDefinition, stored: ItemRecord): ItemRecord {
  const kind = definition.kinds.get(stored.kind);
  if (!kind) {
    if (stored.open) throw new Error(`Item ${stored.id} is open, but its kind "${stored.kind}" is no longer defined.`);
    return stored;
  }
  const from = stored.version ?? 1;
  if (from > kind.version) throw newerVersion(`The ${stored.kind}`, from, kind.version);
  if (from === kind.version && !stored.open) return stored;
  try {
    let { value, data } = stored;
    let migrated = false;
    for (let version = from + 1; version <= kind.version; version++) {
      const next = kind.migrations[version]?.({ state: value, data: data as Record<string, unknown> });
      migrated ||= next !== undefined;
      value = next?.state ?? value;
      data = next?.data ?? data;
    }
    if (from < kind.version && kind.schema)
      data = seal({ ...(migrated ? undefined : (data as object)), ...refit(kind.schema, data as Fields) });
    const item = from === kind.version ? stored : { ...stored, value, data, version: kind.version };
    if (!item.open || !kind.chart) return item;
    const active = kind.chart.activeIds(item);
    if (
      item === stored &&
      [...Object.keys({ ...item.timers, ...item.invokes })].every((id) => place(active, id) === id)
    ) {
      return item;
    }
    return {
      ...item,
      value: kind.chart.resolve(item).value,
      timers: rekey(
        item.timers,
        active,
        (timer, id): Timer => (durableName(id) ? { ...timer, event: { type: timerEvent(id) } } : timer),
      ),
      invokes: rekey(item.invokes, active, (effect) => effect),
    };
  } catch (error) {
    throw new Error(
      `The ${stored.kind} "${stored.id}" of version ${from} does not fit version ${kind.version}: ${messageOf(error)}`,
    );
  }
}

type Fields = Readonly<Record<string, unknown>>;

/** Checks stored data against today's schema and adds its defaults. A field that a transform made is kept as it is. */
function refit(schema: z.ZodType, data: Fields): Fields {
  const shape: Record<string, z.ZodType> = schema instanceof z.ZodObject ? schema.shape : {};
  const isMade = (name: string): boolean =>
    data[name] !== undefined &&
    [...schemasWithin(shape[name] as z.ZodType)].some(({ _zod }) => _zod.def.type === "pipe");
  const made = Object.keys(shape).filter(isMade);
  const kept = Object.fromEntries(made.map((name) => [name, z.unknown()]));
  const parsed = parseValue(made.length > 0 ? (schema as z.ZodObject).safeExtend(kept) : schema, data);
  if (parsed.error !== undefined) throw new Error(parsed.error);
  return parsed.value as Fields;
}

/** A timer or an invoke follows its state through a rename, by its own name. */
function place(active: readonly string[], id: string): string {
  const name = durableName(id);
  if (name === undefined || active.includes(id)) return id;
  const moved = active.find((candidate) => durableName(candidate) === name);
  if (moved !== undefined) return moved;
  const timers = active.filter((candidate) => candidate.split("|")[0] === id.split("|")[0] && isDelay(candidate));
  if (isDelay(id) && timers.length === 1) return timers[0] as string;
  throw new Error(`no active state has the timer or invoke "${name}" that it waits for.`);
}

/** A delay that is written as a length of time keeps its deadline when that length is edited. */
function isDelay(id: string): boolean {
  return /^\d/.test(durableName(id) ?? "");
}

function rekey<T>(
  entries: Readonly<Record<string, T>> | undefined,
  active: readonly string[],
  map: (entry: T, id: string) => T,
): Record<string, T> | undefined {
  if (!entries) return undefined;
  return Object.fromEntries(
    Object.entries(entries).map(([id, entry]) => [place(active, id), map(entry, place(active, id))]),
  );
}
