import { readdirSync, readFileSync } from "node:fs";

/** A process to account for. Processes with the same role are summed. */
export interface Part {
  readonly role: string;
  readonly pid: number;
}

export type ByRole = Record<string, number>;

export interface Cost {
  /** User and system CPU time per operation. */
  readonly cpuUs: ByRole;
  /** Bytes per operation that the process passed to `write`, for sockets and files alike. */
  readonly writtenBytes: ByRole;
}

/** Linux reports CPU time in hundredths of a second on every architecture that Node runs on. */
const TICK_US = 10_000;

/** Empty for a process that has gone. */
function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

export const numberAfter = (text: string, name: string): number =>
  Number(new RegExp(`${name}:\\s*(\\d+)`).exec(text)?.[1] ?? 0);

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const residentBytes = (pid: number): number => numberAfter(readProc(pid, "status"), "VmRSS") * 1024;

/** Children count toward their parent, because Postgres forks one per connection and Redis one per rewrite. */
function totals(parts: readonly Part[]): Cost {
  const roles = new Map(parts.map((part) => [part.pid, part.role]));
  const cost: Cost = { cpuUs: {}, writtenBytes: {} };
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    const stat = readProc(pid, "stat");
    const fields = stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .map(Number);
    const own = Number(pid) === process.pid;
    const role = own ? "callers" : (roles.get(Number(pid)) ?? roles.get(fields[1] ?? 0));
    if (!role) continue;
    cost.cpuUs[role] = (cost.cpuUs[role] ?? 0) + sum(fields.slice(11, own ? 13 : 15)) * TICK_US;
    cost.writtenBytes[role] = (cost.writtenBytes[role] ?? 0) + numberAfter(readProc(pid, "io"), "wchar");
  }
  return cost;
}

/** Starts counting. The function that it returns divides what has been used since among `operations`. */
export function meter(parts: readonly Part[]): (operations: number) => Cost {
  const before = totals(parts);
  return (operations) => {
    const after = totals(parts);
    const each = (measure: keyof Cost): ByRole =>
      Object.fromEntries(
        Object.entries(after[measure]).map(([role, used]) => [
          role,
          (used - (before[measure][role] ?? 0)) / operations,
        ]),
      );
    return { cpuUs: each("cpuUs"), writtenBytes: each("writtenBytes") };
  };
}

/** The system's own total, without the callers and the stand-in provider. */
export const systemTotal = (byRole: ByRole): number =>
  sum(Object.entries(byRole).flatMap(([role, used]) => (role === "callers" || role === "provider" ? [] : [used])));
