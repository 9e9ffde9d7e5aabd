import { checkOptions, DefinitionError, optionsOf } from "../engine.ts";
import { checkHistory } from "./cut-history.ts";
import { type Model, type ModelCall, ModelError, type ModelReply, type ModelRequest } from "./model.ts";
import { MODEL_OPTIONS, type ModelOptions, readOptions } from "./model-options.ts";
import { chatApi } from "./openai-chat.ts";
import { connect, type Server } from "./openai-connection.ts";
import { corrected, type Dialect, dialectOf } from "./openai-dialect.ts";
import { responsesApi } from "./openai-responses.ts";
import { portableRequest, type StoredOpaque } from "./portable-request.ts";
import { checkedReply, hasBegun } from "./reply.ts";

export interface OpenaiModelOptions extends ModelOptions {
  /** The default is Responses on OpenAI and on Azure's `/openai/v1`, and Chat Completions on every other server. */
  readonly api?: "chat" | "responses";
  /** By default `OPENAI_BASE_URL`, or else OpenAI's own. */
  readonly baseUrl?: string;
  /** By default `OPENAI_API_KEY`, which is never sent to a `baseUrl` on another server than the environment's. */
  readonly apiKey?: string | (() => string | Promise<string>);
  /** Further fields of each request, such as `temperature`. `undefined` removes a field that a server refuses. */
  readonly body?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Set it to false for a server that reports fewer input tokens than it reads, so that this is not taken for a cut history. */
  readonly trustUsage?: boolean;
}

const OPTIONS = optionsOf<OpenaiModelOptions>({
  ...MODEL_OPTIONS,
  api: true,
  baseUrl: true,
  apiKey: true,
  body: true,
  headers: true,
  trustUsage: true,
});
const APIS = { chat: chatApi, responses: responsesApi };
const OPENAI_URL = "https://api.openai.com/v1";
const RESERVED_FIELDS = ["model", "messages", "input", "instructions", "tools", "stream", "n", "background"];
/** How often one call may change its dialect after a refusal. */
const MAX_CORRECTIONS = 4;

/**
 * A model on OpenAI or on any compatible server. The environment is read at each call, never here.
 *
 * @example
 * const hosted = openaiModel("gpt-5-mini", { price: { input: 0.25, output: 2 } });
 * const local = openaiModel("qwen3", { baseUrl: "http://127.0.0.1:11434/v1", contextWindow: 32_768 });
 */
export function openaiModel(name: string, options: OpenaiModelOptions = {}): Model {
  if (typeof name !== "string" || name === "") throw new DefinitionError("openaiModel needs the name of a model.");
  const owner = `The model "${name}"`;
  checkOptions(owner, options, OPTIONS);
  const { traits, idleTimeoutMs } = readOptions(owner, options);
  const { api: chosenApi, body: extra = {}, trustUsage = true } = options;
  if (chosenApi !== undefined && !Object.hasOwn(APIS, chosenApi))
    throw new DefinitionError(`${owner}: api must be "chat" or "responses", not "${chosenApi}".`);
  const reserved = RESERVED_FIELDS.find((field) => Object.hasOwn(extra, field));
  if (reserved) throw new DefinitionError(`${owner}: body.${reserved} cannot be set: the runtime decides it.`);

  const exchange = connect(idleTimeoutMs, options.headers);
  const dialects = new Map<string, Dialect>();
  const dialectAt = (url: URL): Dialect => dialects.get(url.href) ?? dialectOf(url, chosenApi, Object.keys(extra));

  async function attempt(server: Server, request: ModelRequest, call: ModelCall, corrections = 0): Promise<ModelReply> {
    const dialect = dialectAt(server.url);
    const api = APIS[dialect.api];
    const source = `${dialect.api} ${server.url.hostname} ${name}`;
    const { maxOutputTokens, contextWindow } = traits;
    const wire = portableRequest(request, { source, maxOutputTokens, shortCallIds: dialect.shortCallIds });
    const own = api.body(wire, dialect);
    for (const field of dialect.refused ?? []) own[field] = undefined;
    const reader = api.reader(call, wire.maxOutputTokens);
    try {
      const body = { model: name, stream: true, ...own, ...extra };
      await exchange({ ...server, keyHeader: dialect.keyHeader }, api.path, body, call.signal, reader.read);
      const draft = reader.draft();
      // The hosts that are known refuse what does not fit.
      const measured = trustUsage && !dialect.provider && checkHistory(request, draft.usage?.inputTokens ?? 0, source);
      const reply = checkedReply(draft, request, source, contextWindow);
      if (!measured) return reply;
      return { ...reply, opaque: { format: 1, source, data: draft.opaque, measured } satisfies StoredOpaque };
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      error.billed ||= hasBegun(reader.draft());
      const better = !error.billed && corrections < MAX_CORRECTIONS && corrected(dialect, error, own, !chosenApi);
      if (!better) throw error;
      dialects.set(server.url.href, better);
      return attempt(server, request, call, corrections + 1);
    }
  }

  return {
    name,
    ...traits,
    get provider() {
      const url = URL.parse(options.baseUrl ?? environmentUrl());
      return (url && dialectAt(url).provider) ?? "openai";
    },
    async generate(request, call) {
      call.signal.throwIfAborted();
      return attempt(await serverFor(options), request, call);
    },
  };
}

function environmentUrl(): string {
  return process.env.OPENAI_BASE_URL?.trim() || OPENAI_URL;
}

async function serverFor({ baseUrl, apiKey }: OpenaiModelOptions): Promise<Server> {
  const url = URL.parse(baseUrl ?? environmentUrl());
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    const setting = baseUrl === undefined ? "OPENAI_BASE_URL" : "baseUrl";
    throw new ModelError("rejected", `${setting} must be an http or https URL with no user name or password in it.`, {
      reason: "settings",
    });
  }
  const fromEnvironment = url.origin === URL.parse(environmentUrl())?.origin;
  const given = await keyFrom(apiKey);
  const key = (given ?? (fromEnvironment ? process.env.OPENAI_API_KEY : undefined))?.trim() || undefined;
  if (!key && url.origin === new URL(OPENAI_URL).origin) {
    throw new ModelError("rejected", "The model has no API key. Set OPENAI_API_KEY, or pass apiKey to openaiModel.", {
      reason: "key",
    });
  }
  // Checked here because fetch quotes a bad header value in its error.
  if (key && !/^[ -~]+$/.test(key))
    throw new ModelError("rejected", "The API key holds a character that no key has.", { reason: "key" });
  return { url, key, fromEnvironment };
}

async function keyFrom(apiKey: OpenaiModelOptions["apiKey"]): Promise<string | undefined> {
  try {
    return typeof apiKey === "function" ? await apiKey() : apiKey;
  } catch (cause) {
    throw new ModelError("transient", "The model's apiKey function failed.", { cause });
  }
}
