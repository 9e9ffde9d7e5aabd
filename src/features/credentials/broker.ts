import {
  type Caller,
  checkOptions,
  DefinitionError,
  type EffectContext,
  messageOf,
  type Service,
} from "../../agent/engine.ts";
import { ToolError } from "../../agent/tool.ts";
import { Redactor } from "./redactor.ts";
import { MIN_SECRET_LENGTH } from "./search.ts";

/** Where a node's tools run, and how far that place is trusted. Both are your own labels. */
export interface Environment {
  readonly id: string;
  readonly trust: string;
}

export interface CredentialRequest {
  readonly scope: string;
  /** Whom the run acts for. */
  readonly caller: Caller;
  readonly agent: string;
  readonly capability: string;
  readonly environment: Environment;
  readonly signal: AbortSignal;
}

/**
 * A fixed secret of the app's, or a function that issues one for each call: the app's, or that of the person whom
 * the run acts for. Undefined means that there is none, and the call fails without running.
 */
export type CredentialSource =
  | string
  | undefined
  | {
      readonly of: "app" | "caller";
      issue(request: CredentialRequest): string | undefined | Promise<string | undefined>;
    };

/** What is recorded of a credential that a call was given. */
export interface CredentialGrant {
  readonly name: string;
  readonly scope: string;
  readonly of: "app" | "caller";
}

export type CredentialSources = Readonly<Record<string, CredentialSource>>;

export const brokerService: Service<Broker> = { name: "credentials" };

/** Hands out credentials on a worker, and knows which secrets must not come back. */
export class Broker {
  readonly environment: Environment;
  readonly #sources: ReadonlyMap<string, CredentialSource>;
  readonly #fixed: readonly string[];
  readonly #ofFixed: Redactor;

  constructor(sources: CredentialSources, environment: Environment) {
    checkOptions("The app's `environment`", environment, ["id", "trust"]);
    this.environment = environment;
    this.#sources = new Map(Object.entries(sources));
    for (const [name, source] of this.#sources) checkSource(name, source);
    this.#fixed = Object.values(sources).filter((source) => typeof source === "string" && source !== "") as string[];
    this.#ofFixed = new Redactor(this.#fixed);
  }

  get hasFixedSecrets(): boolean {
    return this.#fixed.length > 0;
  }

  grant(name: string, scope: string): CredentialGrant {
    const source = this.#sources.get(name);
    return { name, scope, of: typeof source === "object" ? source.of : "app" };
  }

  /** Throws a `ToolError`, since nothing has happened yet. */
  async issue(
    name: string,
    { scope, caller, capability }: Pick<CredentialRequest, "scope" | "caller" | "capability">,
    { address, signal, runtime }: EffectContext,
  ): Promise<string> {
    const source = this.#sources.get(name);
    const request = { scope, caller, capability, agent: address.agent, environment: this.environment, signal };
    let secret: string | undefined;
    try {
      secret = typeof source === "object" ? await source.issue(request) : source;
    } catch (error) {
      runtime.logger.warn({ name, reason: this.redactor().text(messageOf(error)) }, "A credential was not issued");
      throw new ToolError(`The credential "${name}" could not be issued.`, { code: "credential", retry: {} });
    }
    if (typeof secret === "string" && secret.length >= MIN_SECRET_LENGTH) return secret;
    const whose = this.grant(name, scope).of === "caller" ? caller.sub : "The app";
    const why = secret ? `is shorter than ${MIN_SECRET_LENGTH} characters` : "is not set";
    throw new ToolError(`${whose}'s credential "${name}" ${why}.`, { code: "credential" });
  }

  /** For the app's fixed secrets, which any code in the process could echo, and for those issued to one call. */
  redactor(issued: readonly string[] = []): Redactor {
    const others = issued.filter((secret) => !this.#fixed.includes(secret));
    return others.length === 0 ? this.#ofFixed : new Redactor([...this.#fixed, ...others]);
  }
}

function checkSource(name: string, source: CredentialSource): void {
  if (typeof source === "string" && source !== "" && source.length < MIN_SECRET_LENGTH)
    throw new DefinitionError(
      `The credential "${name}" needs ${MIN_SECRET_LENGTH} characters or more, to be redacted.`,
    );
  if (source === undefined || typeof source === "string") return;
  checkOptions(`The credential "${name}"`, source, ["of", "issue"]);
  if (typeof source.issue !== "function" || (source.of !== "app" && source.of !== "caller"))
    throw new DefinitionError(
      `The credential "${name}" must be text, or have \`of\` ("app" or "caller") and \`issue\`.`,
    );
}
