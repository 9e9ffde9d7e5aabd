import { Problem, type ProblemData } from "../machines/problem.ts";
import { HEAD, Reader } from "../store/reader.ts";
import { slotOf } from "../store/slot.ts";
import type { Slot } from "../store/store.ts";
import { sleep } from "./clock.ts";
import { type Answer, type Command, runtimeKey } from "./commands.ts";
import { moved } from "./commit-line.ts";
import type { Host } from "./host.ts";
import { internal } from "./mailbox.ts";
import type { NodeContext } from "./node.ts";

/** Long enough to ride out the takeover of a dead node's shards. */
const PATIENCE_MS = 6_000;
const MAX_PAUSE_MS = 50;

export interface Forwarded {
  readonly session: string;
  readonly command: Command;
}

type Reply = { readonly answer: unknown } | { readonly problem: ProblemData };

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

  readonly route = async <C extends Command>(session: string, given: C): Promise<Answer<C>> => {
    const { ports, clock } = this.#node;
    const slot = slotOf(session, ports.ownership.shards);
    let command: Command = given;
    let giveUpAt: number | undefined;
    for (let tries = 0; !this.#closed; tries++) {
      try {
        if (this.#host && ports.ownership.fence(slot.shard) !== undefined)
          return (await this.#host.handle(slot, command)) as Answer<C>;
        // A forwarded event whose reply is lost is sent again, so it needs a key even if its caller gave none.
        if (command.op === "event" && command.key === undefined) {
          command = { ...command, key: runtimeKey(this.#keyPrefix + (this.#minted++).toString(36)) };
        }
        return (await this.#forward(slot, command)) as Answer<C>;
      } catch (error) {
        if (!(error instanceof Problem) || error.code !== "moved") throw error;
      }
      giveUpAt ??= clock.now() + PATIENCE_MS;
      if (clock.now() >= giveUpAt) break;
      if (tries === 0) continue;
      // With the store down no owner will appear, and this read says so at once.
      if (tries % 8 === 4) await new Reader(ports.store, slot).hot([HEAD]);
      await sleep(clock, Math.min(2 ** tries, MAX_PAUSE_MS));
    }
    throw new Problem("unavailable", "No node is serving this session just now. Try again shortly.");
  };

  /** Answers another node. */
  async serve({ session, command }: Forwarded): Promise<Reply> {
    try {
      if (!this.#host) throw moved();
      return { answer: await this.#host.handle(slotOf(session, this.#node.ports.ownership.shards), command) };
    } catch (error) {
      return { problem: (error instanceof Problem ? error : internal(error)).toJSON() };
    }
  }

  close(): void {
    this.#closed = true;
  }

  async #forward(slot: Slot, command: Command): Promise<unknown> {
    const { ownership, bus, node } = this.#node.ports;
    const owner = ownership.owner(slot.shard);
    let reply: Reply | undefined;
    if (owner && owner.node !== node) {
      reply = (await bus
        .request(owner.node, { session: slot.key, command }, owner.signal)
        .catch(() => undefined)) as Reply;
    }
    if (reply && "answer" in reply) return reply.answer;
    if (reply && reply.problem.code !== "moved")
      throw new Problem(reply.problem.code, reply.problem.message, reply.problem.details);
    ownership.suspect(slot.shard);
    throw moved();
  }
}
