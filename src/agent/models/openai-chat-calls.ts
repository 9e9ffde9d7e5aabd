import { ModelError } from "./model.ts";
import { argumentsText } from "./openai-api.ts";
import { isJson } from "./portable-request.ts";
import { badReply, type DraftCall } from "./reply.ts";

export interface CallFragment {
  readonly index?: number | null;
  readonly id?: string | null;
  readonly function?: { readonly name?: string | null; readonly arguments?: unknown } | null;
  readonly extra_content?: unknown;
}

export interface ChatCall extends DraftCall {
  extraContent?: unknown;
  /** Whether the latest text ended in a brace. Only then is it worth parsing the arguments to see if they are whole. */
  mayBeWhole: boolean;
  /** Set when the call was opened by nothing but a repeat of the id and name of the whole call before it. */
  mayBeEcho: boolean;
  /** The call that was still unfinished when this one began under the same index. */
  overlaps: ChatCall | undefined;
}

const MAX_CALLS = 1024;

/** Puts streamed fragments together. Servers omit, share and repeat indexes, ids and names, so none is trusted alone. */
export class ChatCalls {
  readonly #calls: ChatCall[] = [];
  readonly #byIndex = new Map<number, ChatCall>();
  readonly #byId = new Map<string, ChatCall>();

  add(fragment: CallFragment): void {
    const index = fragment.index ?? undefined;
    const id = String(fragment.id ?? "");
    const name = String(fragment.function?.name ?? "");
    const text = argumentsText(fragment.function?.arguments);
    if (!id && !name && !text && !fragment.extra_content) return;

    const latest = index === undefined ? this.#calls.at(-1) : this.#byIndex.get(index);
    const identified = id ? this.#byId.get(`${index} ${id}`) : undefined;
    let call = identified ?? latest;
    const otherId = id !== "" && !identified && call?.id !== "";
    if (!call || (name && call.name && (otherId || name !== call.name || isWhole(call)))) {
      const mayBeEcho = call?.name === name && !otherId;
      const overlaps = call && isWhole(call) ? call.overlaps : call;
      call = { id, name, arguments: "", mayBeWhole: false, mayBeEcho, overlaps };
      if (this.#calls.push(call) > MAX_CALLS)
        throw new ModelError("rejected", `The reply has over ${MAX_CALLS} calls.`);
      if (index !== undefined) this.#byIndex.set(index, call);
    } else if (text && !identified && call.overlaps && !isWhole(call.overlaps)) {
      throw badReply("The provider mixed tool calls in a way that cannot be told apart.");
    }
    call.id ||= id;
    call.name ||= name;
    if (id && id === call.id) this.#byId.set(`${index} ${id}`, call);
    call.arguments += text;
    if (text.trim() !== "") call.mayBeWhole = text.trimEnd().endsWith("}");
    if (fragment.extra_content) call.extraContent = fragment.extra_content;
  }

  all(): ChatCall[] {
    return this.#calls.filter((call) => !(call.mayBeEcho && call.arguments.trim() === ""));
  }
}

function isWhole(call: ChatCall): boolean {
  return call.mayBeWhole && isJson(call.arguments);
}
