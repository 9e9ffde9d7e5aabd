/** A server's own secrets: how they are sent, and how they are kept out of whatever the server sends back. */
import type { AuthProvider, OAuthClientProvider } from "@modelcontextprotocol/client";
import { MIN_SECRET_LENGTH, Redactor } from "../credentials/redactor.ts";
import { type McpServerConfig, secretsIn } from "./config.ts";

/** How many earlier tokens are still kept out of results. */
const MAX_TOKENS = 7;

export class Secrets {
  redactor: Redactor;
  readonly #config: McpServerConfig;
  readonly #brokered: string | undefined;
  #tokens: string[] = [];

  /** `brokered` is a token from the credential broker, in place of the config's own. */
  constructor(config: McpServerConfig, brokered: string | undefined) {
    this.#config = config;
    this.#brokered = brokered;
    this.redactor = new Redactor(secretsIn(config));
  }

  provider(): AuthProvider | OAuthClientProvider | undefined {
    const auth = this.#brokered ?? (this.#config.url ? this.#config.auth : undefined);
    if (auth === undefined) return undefined;
    if (typeof auth === "object" && !("token" in auth)) return this.#watched(auth as OAuthClientProvider);
    const provider = typeof auth === "object" ? auth : { token: auth };
    return {
      onUnauthorized: (provider as AuthProvider).onUnauthorized?.bind(provider),
      token: async () => {
        const token = typeof provider.token === "function" ? await provider.token() : provider.token;
        this.#learnSecret(token);
        return token;
      },
    };
  }

  /** The client takes each token that it sends from `tokens`. Other methods run on the provider itself, for its private fields. */
  #watched(provider: OAuthClientProvider): OAuthClientProvider {
    const tokens: OAuthClientProvider["tokens"] = async (...args) => {
      const current = await provider.tokens(...args);
      for (const token of [current?.access_token, current?.refresh_token]) this.#learnSecret(token);
      return current;
    };
    return new Proxy(provider, {
      get(target, key) {
        const value: unknown = key === "tokens" ? tokens : Reflect.get(target, key);
        return typeof value === "function" ? value.bind(target) : value;
      },
    });
  }

  /** The secrets in this server's own config are unknown to the credential broker. */
  #learnSecret(secret: string | undefined): void {
    if (!secret || secret.length < MIN_SECRET_LENGTH || this.#tokens.includes(secret)) return;
    this.#tokens = [secret, ...this.#tokens.slice(0, MAX_TOKENS)];
    this.redactor = new Redactor([...this.#tokens, ...secretsIn(this.#config)]);
  }
}
