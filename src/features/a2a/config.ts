import {
  type Caller,
  checkOptions,
  DefinitionError,
  type Duration,
  type EffectOptions,
  optionsOf,
  toMs,
} from "../../agent/engine.ts";
import type { AnyEventData, ToolOptions } from "../../agent/tool.ts";

/** A bearer token, a function that gives one for the person who asked, or one of the app's credentials. */
export type RemoteAuth =
  string | ((caller: Caller) => string | Promise<string>) | { readonly credential: string; readonly scope?: string };

export interface RemoteInput {
  readonly message: string;
  readonly task?: string | undefined;
}

/** Another team's agent, reached over A2A. */
export interface RemoteAgentConfig<
  Role extends string = string,
  Event extends string = string extends Role ? string : never,
  Data = AnyEventData,
> extends Pick<ToolOptions<RemoteInput, Role, Event, Data>, "description" | "approval" | "visibleTo">,
    Pick<EffectOptions, "limit" | "queue"> {
  /** The address of its card, or the one below which `.well-known/agent-card.json` is. */
  readonly url: string | URL;
  readonly auth?: RemoteAuth;
  /** Other origins that its card may name as the endpoint. The token is sent to no others. */
  readonly origins?: readonly string[];
  /** `idempotent` is for an agent that acts once on a repeated `messageId`, as Troupe's do. The default is `once`. */
  readonly effect?: "once" | "idempotent";
  /** The conversation goes on, and the model is told the result when it comes. The default is to wait. */
  readonly background?: boolean;
  /** How long a task may stay open before it is cancelled. The default is 30 days. */
  readonly expiresAfter?: Duration;
}

export type RemoteAgents = Readonly<Record<string, RemoteAgentConfig>>;

const OPTIONS = optionsOf<RemoteAgentConfig>({
  url: true,
  description: true,
  auth: true,
  origins: true,
  approval: true,
  visibleTo: true,
  effect: true,
  limit: true,
  queue: true,
  background: true,
  expiresAfter: true,
});

export function checkRemoteAgent(owner: string, config: RemoteAgentConfig): void {
  checkOptions(owner, config, OPTIONS);
  const { url, description, effect = "once", expiresAfter, auth } = config;
  if (!/^https?:\/\//i.test(String(url)) || !URL.canParse(String(url)))
    throw new DefinitionError(`${owner} needs a \`url\` that starts with http:// or https://.`);
  // A card's own words are another team's, and could steer the model.
  if (!description) throw new DefinitionError(`${owner} needs a \`description\`, which tells the model what it does.`);
  if (!["once", "idempotent"].includes(effect))
    throw new DefinitionError(`${owner}: \`effect\` is "once" or "idempotent".`);
  if ("auth" in config && !auth) throw new DefinitionError(`${owner} has an empty \`auth\`. Is its variable set?`);
  if (expiresAfter !== undefined) toMs(expiresAfter, `${owner}: \`expiresAfter\``);
}
