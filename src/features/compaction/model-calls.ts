import type { Turn } from "../../agent/feature.ts";
import { totalUsage } from "../../agent/models/cost.ts";
import type { ModelReply, Usage } from "../../agent/models/model.ts";
import { metered } from "../budgets/metering.ts";

export type Next = (turn: Turn) => Promise<ModelReply>;

/** The several model calls of a turn that compacts. */
export class ModelCalls {
  readonly #turn: Turn;
  readonly #next: Next;
  readonly #spent: Usage[] = [];

  constructor(turn: Turn, next: Next) {
    this.#turn = turn;
    this.#next = next;
  }

  /** A call that nobody watches. It draws on the run's budgets like any other. */
  aside = async (instructions: string, text: string): Promise<string> => {
    const request = { instructions, messages: [{ role: "user" as const, text }], tools: [] };
    const reply = await metered(this.#turn).generate(request, { signal: this.#turn.context.signal, onToken() {} });
    if (reply.usage) this.#spent.push(reply.usage);
    return reply.text;
  };

  /** The turn's own call. Its usage includes that of the calls made aside, so that the run's record does. */
  async answer(turn: Turn): Promise<ModelReply> {
    const reply = await this.#next(turn);
    if (this.#spent.length === 0) return reply;
    return { ...reply, usage: totalUsage([reply.usage, ...this.#spent]) };
  }
}
