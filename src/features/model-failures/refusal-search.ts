/** Finds which parts of a request a provider refuses. Providers seldom say, so it asks with some parts left out. */
import type { Turn } from "../../agent/feature.ts";
import { withGenerate } from "../../agent/models/choice.ts";
import { ModelError, type ModelReply, type Usage } from "../../agent/models/model.ts";
import { type Part, without } from "./parts.ts";

/** Only whether the request is taken matters, so the reply is cut as short as providers allow. */
const PROBE_OUTPUT_TOKENS = 16;
/** Past this many, a group of parts that is refused is left out whole. */
const MAX_PROBES = 32;

export class RefusalSearch {
  /** What the probes used. */
  readonly usages: (Usage | undefined)[] = [];
  readonly #turn: Turn;
  readonly #next: (turn: Turn) => Promise<ModelReply>;
  readonly #symptom: (error: unknown) => boolean;
  #probes = 0;

  /** `symptom` says which errors of a probe count as its refusal. */
  constructor(turn: Turn, next: (turn: Turn) => Promise<ModelReply>, symptom: (error: unknown) => boolean) {
    this.#symptom = symptom;
    const { model } = turn;
    const unwatched = withGenerate(model, (request, { signal }) => model.generate(request, { signal, onToken() {} }));
    this.#turn = { ...turn, model: unwatched, maxOutputTokens: PROBE_OUTPUT_TOKENS };
    this.#next = next;
  }

  get exhausted(): boolean {
    return this.#probes >= MAX_PROBES;
  }

  /** Whether the provider refuses a request that has only these parts. */
  async refuses(parts: readonly Part[]): Promise<boolean> {
    const kept = new Set(parts.map(({ key }) => key));
    this.#probes++;
    try {
      const reply = await this.#next({ ...without(this.#turn, ({ key }) => !kept.has(key)), notes: {} });
      this.usages.push(reply.usage);
      return false;
    } catch (error) {
      if (this.#symptom(error)) return true;
      if (error instanceof ModelError && (error.reason === "output_limit" || error.reason === "bad_reply"))
        return false;
      throw error;
    }
  }

  /** The refused parts of the likeliest group that has any. Empty if parts are refused only in larger numbers. */
  async culprits(parts: readonly Part[]): Promise<Part[]> {
    const groups = [0, 1, 2, 3].map((rank) => parts.filter((part) => rankOf(part) === rank));
    for (const group of groups) {
      const found = await this.#within(group);
      if (found.length > 0) return found;
    }
    return [];
  }

  async #within(parts: readonly Part[]): Promise<Part[]> {
    if (parts.length === 0 || !(await this.refuses(parts))) return [];
    if (parts.length === 1 || this.exhausted) return [...parts];
    const [older, newer] = [parts.slice(0, parts.length >> 1), parts.slice(parts.length >> 1)];
    const found = [...(await this.#within(older)), ...(await this.#within(newer))];
    // Providers limit how many files one request may have, and then the older ones give way.
    return found.length === 0 && parts[0]?.kind === "file" ? older : found;
  }
}

function rankOf({ kind, isNew }: Part): number {
  return kind === "file" ? 0 : isNew ? 1 : kind === "instruction" || kind === "tool" ? 2 : 3;
}
