import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";

const lines = new WeakMap<object, Map<string, { last: Promise<unknown>; waiting: number }>>();

/** Runs a node's tasks of one key one at a time, so that a count still holds when the task that read it writes. */
export async function inTurn<T>(node: object, key: string, task: () => Promise<T>): Promise<T> {
  const own = lines.get(node) ?? new Map();
  const line = own.get(key) ?? { last: Promise.resolve(), waiting: 0 };
  if (line.waiting >= LIMITS.mailbox) throw new Problem("overloaded", "Too many such requests are waiting.");
  lines.set(node, own.set(key, line));
  line.waiting++;
  const result: Promise<T> = line.last.then(task, task);
  line.last = result;
  try {
    return await result;
  } finally {
    if (--line.waiting === 0) own.delete(key);
  }
}
