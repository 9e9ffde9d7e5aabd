import { setMaxListeners } from "node:events";
import type { Limit } from "../actors/queue.ts";
import { type RedisLink, script } from "../store/redis/connection.ts";

/** How long the permits of a node that has gone silent stay taken. */
const HOLD_MS = 5000;
const RENEW_MS = 1000;
const POLL_MS = 20;

// A node states how many permits it holds, never a difference, so a lost reply or a deleted key heals at its next
// call. Waiting nodes take turns; otherwise the one that releases a permit would always be first to take it again.
const TAKE = script(
  "allow-oom",
  `local node, held, wanted, concurrency, starts, windowMs = ARGV[1], unpack(cjson.decode(ARGV[2]))
  local time = redis.call('TIME')
  local now = time[1] * 1000 + time[2] / 1000
  local own = redis.call('HGET', KEYS[1], node)
  local since = own and cjson.decode(own).since or now
  local running, granted = held, wanted
  local fields = redis.call('HGETALL', KEYS[1])
  for at = 1, #fields, 2 do
    local other = cjson.decode(fields[at + 1])
    if now - other.seen > ${HOLD_MS} then redis.call('HDEL', KEYS[1], fields[at])
    elseif fields[at] ~= node then
      running = running + other.held
      if other.since and other.since < since and now - other.seen < ${POLL_MS * 10} then granted = 0 end
    end
  end
  if concurrency >= 0 then granted = math.max(0, math.min(granted, concurrency - running)) end
  if starts >= 0 then
    redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - windowMs)
    granted = math.max(0, math.min(granted, starts - redis.call('ZCARD', KEYS[2])))
    for at = 1, granted do redis.call('ZADD', KEYS[2], now, time[1] .. '.' .. time[2] .. '.' .. at) end
    redis.call('PEXPIRE', KEYS[2], windowMs + 1)
  end
  if granted == wanted then since = nil elseif granted > 0 then since = now end
  redis.call('HSET', KEYS[1], node, cjson.encode({ held = held + granted, seen = now, since = since }))
  redis.call('PEXPIRE', KEYS[1], ${HOLD_MS * 2})
  return granted`,
);

interface Waiter {
  grant(): void;
  refuse(reason: unknown): void;
}

/** This node's part in one named limit. All of its waiters share one call to Redis at a time. */
export class RedisPermits {
  readonly #link: RedisLink;
  readonly #node: string;
  readonly #tag: string;
  readonly #keys: string[];
  readonly #waiters = new Set<Waiter>();
  #limit: Limit = {};
  #held = 0;
  #timer: NodeJS.Timeout | undefined;
  #state: "idle" | "asking" | "closed" = "idle";
  #changed = false;

  constructor(link: RedisLink, namespace: string, node: string, name: string) {
    this.#link = link;
    this.#node = node;
    this.#tag = `limit.${encodeURIComponent(name)}`;
    this.#keys = [`${namespace}:{${this.#tag}}nodes`, `${namespace}:{${this.#tag}}starts`];
  }

  take(limit: Limit, signal: AbortSignal): Promise<() => void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#waiters.delete(waiter);
        signal.removeEventListener("abort", abort);
      };
      const abort = (): void => waiter.refuse(signal.reason);
      const waiter: Waiter = {
        grant: () => {
          leave();
          resolve(this.#hold());
        },
        refuse: (reason) => {
          leave();
          reject(reason);
        },
      };
      setMaxListeners(0, signal);
      signal.addEventListener("abort", abort);
      this.#limit = limit;
      this.#waiters.add(waiter);
      this.#sync();
    });
  }

  close(): void {
    this.#state = "closed";
    clearTimeout(this.#timer);
    for (const waiter of this.#waiters) waiter.refuse(new Error("The queue is closed."));
  }

  #hold(): () => void {
    let released = false;
    this.#held++;
    return () => {
      if (released) return;
      released = true;
      this.#held--;
      if (this.#limit.concurrency !== undefined) this.#sync();
    };
  }

  #sync(): void {
    this.#changed = true;
    if (this.#state !== "idle") return;
    this.#state = "asking";
    clearTimeout(this.#timer);
    setImmediate(() => void this.#ask());
  }

  async #ask(): Promise<void> {
    this.#changed = false;
    const { concurrency = -1, perSecond } = this.#limit;
    const starts = perSecond === undefined ? -1 : Math.max(1, Math.floor(perSecond));
    const windowMs = Math.ceil(1000 / Math.min(1, perSecond || 1));
    const counts = JSON.stringify([this.#held, this.#waiters.size, concurrency, starts, windowMs]);
    let granted = 0;
    try {
      granted = (await this.#link.run(this.#link.master(this.#tag), TAKE, this.#keys, [this.#node, counts])) as number;
    } catch {
      // Redis is away, which the link reports. Waiters go on waiting.
    }
    for (const waiter of this.#waiters) {
      if (granted === 0) break;
      granted--;
      waiter.grant();
    }
    if (this.#state === "closed") return;
    this.#state = "idle";
    if (this.#changed || granted > 0) this.#sync();
    else if (this.#waiters.size + this.#held > 0) {
      this.#timer = setTimeout(() => this.#sync(), this.#waiters.size > 0 ? POLL_MS : RENEW_MS);
    }
  }
}
