import type { Model, ModelReply, Usage } from "../models/model.ts";
import type { Turn } from "../sdk/feature.ts";
import type { Block } from "../sdk/transcript.ts";

export type Next = (turn: Turn) => Promise<ModelReply>;

/** The several model calls of a turn that compacts. Each passes through the inner features, so budgets count it. */
export class ModelCalls {
  readonly #turn: Turn;
  readonly #next: Next;
  readonly #spent: Usage[] = [];
  #count = 0;

  constructor(turn: Turn, next: Next) {
    this.#turn = turn;
    this.#next = next;
  }

  /** A call that nobody watches, without whatever tools and instructions the inner features add. */
  aside = async (instructions: string, text: string): Promise<string> => {
    const { model: own } = this.#turn;
    const model: Model = Object.create(own, {
      generate: {
        value: ((request, call) =>
          own.generate({ ...request, instructions, tools: [] }, call)) satisfies Model["generate"],
      },
    });
    const blocks = [{ place: 0, messages: [{ role: "user" as const, text }] }];
    const context = { ...this.#context(), stream() {} };
    const reply = await this.#next({ ...this.#turn, model, instructions, blocks, tools: [], context, notes: {} });
    if (reply.usage) this.#spent.push(reply.usage);
    return reply.text;
  };

  /** The turn's own call. Its usage includes that of the calls made aside, so that the run's record does. */
  async answer(blocks: readonly Block[]): Promise<ModelReply> {
    const reply = await this.#next({ ...this.#turn, blocks, context: this.#context() });
    if (this.#spent.length === 0) return reply;
    const sum = (field: keyof Usage): number =>
      [reply.usage, ...this.#spent].reduce((total, usage) => total + (usage?.[field] ?? 0), 0);
    const usage = {
      inputTokens: sum("inputTokens"),
      outputTokens: sum("outputTokens"),
      cachedTokens: sum("cachedTokens"),
    };
    return { ...reply, usage };
  }

  #context(): Turn["context"] {
    const { context } = this.#turn;
    return { ...context, idempotencyKey: `${context.idempotencyKey}.${++this.#count}` };
  }
}
