import { backoffMs } from "../machines/backoff.ts";
import { jsonForm } from "../machines/json.ts";
import { Problem, type ProblemData } from "../machines/problem.ts";
import { STORAGE_FORMAT } from "../machines/records.ts";
import { newerVersion } from "../machines/upgrade.ts";
import { HEAD, Reader } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import type { Slot } from "../store/store.ts";
import { monotonicMs, sleep } from "./clock.ts";
import { type Answer, type Command, runtimeKey } from "./commands.ts";
import { moved } from "./commit-line.ts";
import type { Host } from "./host.ts";
import { internal } from "./mailbox.ts";
import type { NodeContext } from "./node.ts";

/** Long enough to ride out the takeover of a dead node's shards. */
const RETRY_WINDOW_MS = 6_000;
const RETRY_BACKOFF = { firstMs: 2, maxMs: 50 };

export interface Forwarded {
  readonly session: string;
  readonly command: Command;
  /** The storage format of the node that asks. Release 0.1.0, whose format is 1, leaves it out. */
  readonly format?: number;
}

type Reply = { readonly answer: unknown } | { readonly problem: ProblemData };

function noOwner(): Problem {
  return new Problem("unavailable", "No node is serving this session just now. Try again shortly.");
}

/** A node of an earlier format may finish what it has begun and pass on requests. It is given no record to misread. */
async function answerOlderNode(
  command: Command,
  format: number,
  handle: (command: Command) => Promise<unknown>,
): Promise<unknown> {
  if (command.op === "take") return null;
  if (command.op === "dump") throw newerVersion("The session's format", STORAGE_FORMAT, format);
  return jsonForm(await handle(command.op === "finish" ? { ...command, offer: undefined } : command));
}

/** How long a command that has failed once is sent again. */
class RetryWindow {
  tries = 0;
  sentAt: number;
  #until: number;
  /** An owner may keep a request for the settled view this long, and that is no time without an owner. */
  #waitMs: number;

  constructor(command: Command, now: number) {
    this.sentAt = now;
    this.#until = now + RETRY_WINDOW_MS;
    this.#waitMs = (command.op === "event" ? command.look?.settleMs : command.op === "view" && command.settleMs) || 0;
  }

  /** Call it once for each failure. */
  lasts(now: number): boolean {
    const waitedMs = Math.min(now - this.sentAt, this.#waitMs);
    this.#waitMs -= waitedMs;
    this.#until += waitedMs;
    return now < this.#until;
  }
}

/** Takes a command to its session's owner, on this node or another, and follows the session when it moves. */
export class Router {
  readonly #node: NodeContext;
  readonly #host: Host | undefined;
  readonly #keyPrefix: string;
  #minted = 0;
  #closed = false;

  constructor(node: NodeContext, host: Host | undefined) {
    this.#node = node;
    this.#host = host;
    this.#keyPrefix = node.token().slice(0, 10);
  }

  readonly route = <C extends Command>(session: string, command: C): Promise<Answer<C>> =>
    this.#send(slotOf(session, this.#node.ports.ownership.shards), command, undefined) as Promise<Answer<C>>;

  /** Answers another node. */
  async serve({ session, command, format = 1 }: Forwarded): Promise<Reply> {
    try {
      const host = this.#host;
      if (!host) throw moved();
      const handle = (asked: Command): Promise<unknown> =>
        host.handle(slotOf(session, this.#node.ports.ownership.shards), asked);
      return { answer: await (format < STORAGE_FORMAT ? answerOlderNode(command, format, handle) : handle(command)) };
    } catch (error) {
      return { problem: (error instanceof Problem ? error : internal(error)).toJSON() };
    }
  }

  close(): void {
    this.#closed = true;
  }

  #send(slot: Slot, given: Command, window: RetryWindow | undefined): Promise<unknown> {
    if (this.#closed) return Promise.reject(noOwner());
    const host = this.#node.ports.ownership.fence(slot.shard) === undefined ? undefined : this.#host;
    // A forwarded event whose reply is lost is sent again, so it needs a key even if its caller gave none.
    const needsKey = !host && given.op === "event" && given.key === undefined;
    const command = needsKey ? { ...given, key: runtimeKey(this.#keyPrefix + (this.#minted++).toString(36)) } : given;
    const answer = host ? host.handle(slot, command) : this.#forward(slot, command);
    return answer.catch((error: unknown) => this.#retry(error, slot, command, window));
  }

  async #retry(error: unknown, slot: Slot, command: Command, earlier: RetryWindow | undefined): Promise<unknown> {
    const { ports, clock } = this.#node;
    if (!(error instanceof Problem) || error.code !== "moved") throw error;
    if (earlier && !earlier.lasts(monotonicMs(clock))) throw noOwner();
    const window = earlier ?? new RetryWindow(command, monotonicMs(clock));
    const tries = window.tries++;
    // With the store down no owner will appear, and this read says so at once.
    if (tries % 8 === 4) await new Reader(ports.store, slot).hot([HEAD]);
    if (tries > 0) await sleep(clock, backoffMs(tries, RETRY_BACKOFF, slot.key));
    window.sentAt = monotonicMs(clock);
    return this.#send(slot, command, window);
  }

  async #forward(slot: Slot, command: Command): Promise<unknown> {
    const { ownership, bus, node } = this.#node.ports;
    const owner = ownership.owner(slot.shard);
    let reply: Reply | undefined;
    if (owner && owner.node !== node) {
      reply = (await bus
        .request(owner.node, { session: slot.key, command, format: STORAGE_FORMAT }, owner.signal)
        .catch(() => undefined)) as Reply;
    }
    if (reply && "answer" in reply) return reply.answer;
    if (reply && reply.problem.code !== "moved")
      throw new Problem(reply.problem.code, reply.problem.message, reply.problem.details);
    ownership.suspect(slot.shard);
    throw moved();
  }
}
