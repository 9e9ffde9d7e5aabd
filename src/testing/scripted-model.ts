import type { Model, ModelCall, ModelRequest } from "../agent/models/model.ts";
import { type Script, type ScriptedAnswer, ScriptPlayer, tokensOf } from "./script.ts";

export type { Script, ScriptedAnswer, ScriptedReply } from "./script.ts";

export interface ScriptedModelOptions extends Partial<Omit<Model, "generate">> {
  /** Set to false in a long load test, where keeping every request would fill the memory. */
  readonly record?: boolean;
}

export interface ScriptedModel extends Model {
  /** Every request so far, refused ones included. */
  readonly requests: readonly ModelRequest[];
}

/** A model that answers from a script, and refuses any request that a strict provider would refuse. */
export function scriptedModel(script: Script, options: ScriptedModelOptions = {}): ScriptedModel {
  const { name = "scripted", record = true, ...traits } = options;
  const player = new ScriptPlayer<ScriptedAnswer>(script, traits.contextWindow);
  const requests: ModelRequest[] = [];
  return {
    ...traits,
    name,
    requests,
    scripted: true,
    async generate(request, { signal, onToken }) {
      signal.throwIfAborted();
      if (record) requests.push({ ...request, messages: [...request.messages] });
      let shown = "";
      const show: ModelCall["onToken"] = (token) => {
        if (signal.aborted) return;
        shown += token;
        onToken(token);
      };
      const { reply } = await untilAborted(signal, () => player.play(name, request, { signal, onToken: show }));
      // A script's function may have streamed the beginning itself.
      const rest = reply.text.startsWith(shown) ? reply.text.slice(shown.length) : reply.text;
      for (const token of tokensOf(rest)) show(token);
      return reply;
    },
  };
}

/** A real call ends when it is cancelled, even if the script never answers. */
function untilAborted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  });
}
