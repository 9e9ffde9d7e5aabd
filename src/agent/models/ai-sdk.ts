/** Any language model of the AI SDK as a `Model`. It relies on the specifications' shapes, and imports none of its packages. */
import { checkOptions, DefinitionError, messageOf, optionsOf } from "../engine.ts";
import { type ProviderData, promptOf, type Specification } from "./ai-sdk-prompt.ts";
import { AiSdkReader, type StreamPart } from "./ai-sdk-stream.ts";
import { type Model, ModelError } from "./model.ts";
import { MODEL_OPTIONS, type ModelOptions, readOptions } from "./model-options.ts";
import { isJson, portableRequest } from "./portable-request.ts";
import { connectionError, providerError } from "./provider-errors.ts";
import { badReply, checkedReply, hasBegun } from "./reply.ts";

/** What a provider package returns, as in `anthropic("claude-sonnet-4-5")`. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: Specification;
  readonly provider: string;
  readonly modelId: string;
  doStream(options: object): PromiseLike<{ readonly stream: ReadableStream<unknown> }>;
}

export interface AiSdkModelOptions extends ModelOptions {
  /** What records, budgets and limits call it. The default is the model's id. */
  readonly name?: string;
  /** As in the AI SDK, such as `{ anthropic: { thinking: { type: "enabled", budgetTokens: 4000 } } }`. */
  readonly providerOptions?: ProviderData;
  /** Further settings of each call, under the AI SDK's names: `temperature`, `reasoning`, `headers` and so on. */
  readonly settings?: Readonly<Record<string, unknown>>;
  /** Marks the prompt for caching. The default is true for Claude, which caches only when asked. */
  readonly cache?: boolean;
}

const OPTIONS = optionsOf<AiSdkModelOptions>({
  ...MODEL_OPTIONS,
  name: true,
  providerOptions: true,
  settings: true,
  cache: true,
});
const SETTINGS =
  "temperature topP topK presencePenalty frequencyPenalty stopSequences seed reasoning toolChoice headers".split(" ");
const SPECIFICATIONS: readonly string[] = ["v2", "v3", "v4"];
/** The AI SDK's names for providers, where OpenTelemetry's differ. */
const PROVIDERS = new Map([
  ["google", "gcp.gemini"],
  ["vertex", "gcp.vertex_ai"],
  ["amazon-bedrock", "aws.bedrock"],
  ["azure", "azure.ai.openai"],
  ["mistral", "mistral_ai"],
  ["xai", "x_ai"],
]);

export function isAiSdkModel(value: unknown): value is AiSdkLanguageModel {
  return typeof value === "object" && value !== null && "specificationVersion" in value;
}

/**
 * Gives an AI SDK model a price, a window or settings. Without those, an agent takes such a model as it is.
 *
 * @example
 * const claude = aiSdkModel(anthropic("claude-sonnet-4-5"), { contextWindow: 200_000, price: { input: 3, output: 15 } });
 */
export function aiSdkModel(model: AiSdkLanguageModel, options: AiSdkModelOptions = {}): Model {
  if (!isAiSdkModel(model) || typeof model.doStream !== "function")
    throw new DefinitionError('aiSdkModel needs a language model of the AI SDK, such as anthropic("...").');
  const { specificationVersion: version, provider, modelId } = model;
  const owner = `The model "${modelId}"`;
  if (!SPECIFICATIONS.includes(version))
    throw new DefinitionError(`${owner} follows the AI SDK's specification ${version}, and Troupe takes v2 to v4.`);
  checkOptions(owner, options, OPTIONS);
  const {
    name = modelId,
    providerOptions,
    settings = {},
    cache = /anthropic|claude/i.test(provider + modelId),
  } = options;
  checkOptions(`${owner}: \`settings\``, settings, SETTINGS);
  const { traits, idleTimeoutMs } = readOptions(owner, options);
  const [vendor = provider] = provider.split(".");
  const source = `ai-sdk ${vendor} ${modelId}`;
  const target = { source, maxOutputTokens: traits.maxOutputTokens, shortCallIds: vendor === "mistral" };

  return {
    name,
    provider: PROVIDERS.get(vendor) ?? vendor,
    ...traits,
    async generate(request, call) {
      call.signal.throwIfAborted();
      const wire = portableRequest(request, target);
      const tools = wire.tools.map(({ parameters, ...tool }) => ({
        type: "function",
        ...tool,
        inputSchema: parameters,
      }));
      const reader = new AiSdkReader(call);
      const parts = partsOf(call.signal, idleTimeoutMs, (abortSignal) =>
        model.doStream({
          ...settings,
          prompt: promptOf(wire, version, cache),
          tools: tools.length > 0 ? tools : undefined,
          toolChoice: tools.length > 0 ? settings.toolChoice : undefined,
          maxOutputTokens: wire.maxOutputTokens,
          providerOptions,
          abortSignal,
        }),
      );
      try {
        for await (const part of parts) {
          if (part.type === "error") throw part.error;
          reader.read(part);
        }
        return checkedReply(reader.draft(), request, source, traits.contextWindow);
      } catch (error) {
        call.signal.throwIfAborted();
        const failure = modelErrorOf(error);
        failure.billed ||= hasBegun(reader.draft());
        throw failure;
      }
    },
  };
}

/** The stream's parts. It ends on a cancel or a silence, even if the provider's package ignores its signal. */
async function* partsOf(
  signal: AbortSignal,
  idleTimeoutMs: number,
  open: (signal: AbortSignal) => ReturnType<AiSdkLanguageModel["doStream"]>,
): AsyncGenerator<StreamPart> {
  const request = new AbortController();
  let interrupt: (reason: unknown) => void = () => {};
  const unlessStopped = <T>(work: PromiseLike<T>): Promise<T> =>
    new Promise((resolve, reject) => {
      interrupt = reject;
      work.then(resolve, reject);
      request.signal.throwIfAborted();
    });
  const stop = (reason: unknown): void => {
    interrupt(reason);
    request.abort(reason);
  };
  const cancel = (): void => stop(signal.reason);
  const idle = setTimeout(() => {
    stop(new ModelError("transient", `The provider sent nothing for ${idleTimeoutMs} ms.`, { billed: true }));
  }, idleTimeoutMs);
  signal.addEventListener("abort", cancel);
  let reader: ReadableStreamDefaultReader<unknown> | undefined;
  try {
    reader = (await unlessStopped(open(request.signal))).stream.getReader();
    for (let next = await unlessStopped(reader.read()); !next.done; next = await unlessStopped(reader.read())) {
      idle.refresh();
      yield next.value as StreamPart;
    }
  } finally {
    clearTimeout(idle);
    signal.removeEventListener("abort", cancel);
    reader?.cancel().catch(() => {});
  }
}

/** Each package has its own copy of the AI SDK's error classes, so they are told apart by name. */
function modelErrorOf(error: unknown): ModelError {
  if (error instanceof ModelError) return error;
  // In the middle of a stream, a provider's error arrives as the plain object that it sent.
  if (!(error instanceof Error)) return providerError({ body: error });
  const { name, statusCode: status, responseHeaders, responseBody = "", isRetryable } = error as Error & HttpFailure;
  const providerSaid = messageOf(error).slice(0, 2_000);
  if (status !== undefined && status >= 400) {
    const body = isJson(responseBody) ? JSON.parse(responseBody) : responseBody || providerSaid;
    return providerError({ status, headers: new Headers(responseHeaders), body });
  }
  if (/^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/.test(name))
    return badReply("The provider sent a malformed event.", providerSaid);
  if (isRetryable || !name.startsWith("AI_") || name === "AI_APICallError") return connectionError(error, providerSaid);
  const [reason, message] = REFUSALS.get(name) ?? (["request", "The provider's package refused the request."] as const);
  return new ModelError("rejected", message, { reason, cause: { providerSaid } });
}

interface HttpFailure {
  readonly statusCode?: number;
  readonly responseHeaders?: Record<string, string>;
  readonly responseBody?: string;
  readonly isRetryable?: boolean;
}

const REFUSALS = new Map([
  ["AI_LoadAPIKeyError", ["key", "The model has no API key. Set the variable that its provider reads."]],
  ["AI_LoadSettingError", ["settings", "A setting that the model's provider needs is missing."]],
  ["AI_InvalidArgumentError", ["settings", "One of the model's settings or provider options is not valid."]],
  ["AI_UnsupportedFunctionalityError", ["content", "The model cannot take a part of the request."]],
] as const) as ReadonlyMap<string, readonly [ModelError["reason"], string]>;
