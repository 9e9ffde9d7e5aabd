import { type Duration, toMs } from "../../engine.ts";
import { type Model, ModelError } from "./model.ts";
import type { Draft } from "./openai-api.ts";
import { chatApi } from "./openai-chat.ts";
import { connect, type Server } from "./openai-connection.ts";
import { checkedReply } from "./openai-reply.ts";
import { wireRequest } from "./openai-request.ts";
import { responsesApi } from "./openai-responses.ts";

export interface OpenaiModelOptions
  extends Pick<Model, "contextWindow" | "maxOutputTokens" | "price" | "limit" | "queue"> {
  /** Chat Completions, which every compatible server has (the default), or Responses. */
  readonly api?: "chat" | "responses";
  /** By default `OPENAI_BASE_URL`, or else OpenAI's own. */
  readonly baseUrl?: string;
  /** By default `OPENAI_API_KEY`, which is never sent to a `baseUrl` on another server than the environment's. */
  readonly apiKey?: string | (() => string | Promise<string>);
  /** The longest silence, before the reply or within it: milliseconds, or text such as "30s". By default 2 minutes. */
  readonly idleTimeout?: Duration;
  /** Further fields of each request, such as `temperature`. `undefined` removes a field that a server refuses. */
  readonly body?: Readonly<Record<string, unknown>>;
  readonly headers?: Readonly<Record<string, string>>;
}

const apis = { chat: chatApi, responses: responsesApi };
const OPENAI_URL = "https://api.openai.com/v1";
const MAX_TIMER_MS = 2 ** 31 - 1;
const RESERVED_FIELDS = ["model", "messages", "input", "instructions", "tools", "stream", "n", "background"];

/** A model on OpenAI or on any compatible server. The environment is read at each call, never here. */
export function openaiModel(name: string, options: OpenaiModelOptions = {}): Model {
  const { api: apiName = "chat", idleTimeout = "2m", contextWindow, maxOutputTokens, price, limit, queue } = options;
  if (typeof name !== "string" || name === "") throw new TypeError("openaiModel needs the name of a model.");
  if (!Object.hasOwn(apis, apiName)) throw new TypeError(`api must be "chat" or "responses", not "${apiName}".`);
  const idleTimeoutMs = toMs(idleTimeout, "idleTimeout");
  if (!(idleTimeoutMs > 0 && idleTimeoutMs <= MAX_TIMER_MS)) {
    throw new TypeError(`idleTimeout must be above zero and at most 24 days, not "${idleTimeout}".`);
  }
  const reserved = RESERVED_FIELDS.find((field) => Object.hasOwn(options.body ?? {}, field));
  if (reserved) throw new TypeError(`body.${reserved} cannot be set: the runtime decides it.`);

  const api = apis[apiName];
  const exchange = connect(idleTimeoutMs, options.headers);
  return {
    name,
    contextWindow,
    maxOutputTokens,
    price,
    limit,
    queue,
    async generate(request, { signal, onToken }) {
      signal.throwIfAborted();
      const server = await serverFor(options);
      const source = `${apiName} ${server.url.hostname} ${name}`;
      const wire = wireRequest(request, source, maxOutputTokens);
      const reader = api.reader(onToken);
      const body = { model: name, stream: true, store: false, ...api.body(wire), ...options.body };
      try {
        await exchange(server, api.path, body, signal, reader.read);
        return checkedReply(reader.draft(), request, source, contextWindow);
      } catch (error) {
        if (error instanceof ModelError) error.billed ||= hasBegun(reader.draft());
        throw error;
      }
    },
  };
}

function hasBegun({ ending, usage, text, reasoning, calls }: Draft): boolean {
  return Boolean(ending || usage || text || reasoning || calls.length);
}

async function serverFor({ baseUrl, apiKey }: OpenaiModelOptions): Promise<Server> {
  const environmentUrl = process.env.OPENAI_BASE_URL?.trim() || OPENAI_URL;
  const url = URL.parse(baseUrl ?? environmentUrl);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    const setting = baseUrl === undefined ? "OPENAI_BASE_URL" : "baseUrl";
    throw new ModelError("rejected", `${setting} must be an http or https URL with no user name or password in it.`);
  }
  const fromEnvironment = url.origin === URL.parse(environmentUrl)?.origin;
  const given = await keyFrom(apiKey);
  const key = (given ?? (fromEnvironment ? process.env.OPENAI_API_KEY : undefined))?.trim() || undefined;
  if (!key && url.origin === new URL(OPENAI_URL).origin) {
    throw new ModelError("rejected", "The model has no API key. Set OPENAI_API_KEY, or pass apiKey to openaiModel.");
  }
  // Checked here because fetch quotes a bad header value in its error.
  if (key && !/^[ -~]+$/.test(key)) throw new ModelError("rejected", "The API key holds a character that no key has.");
  return { url, key, fromEnvironment };
}

async function keyFrom(apiKey: OpenaiModelOptions["apiKey"]): Promise<string | undefined> {
  try {
    return typeof apiKey === "function" ? await apiKey() : apiKey;
  } catch (cause) {
    throw new ModelError("transient", "The model's apiKey function failed.", { cause });
  }
}
