/** How triggers are declared. */
import { z } from "zod";
import type { WhenUnsure } from "../agent/assignments/assignment.ts";
import {
  checkSchema,
  DefinitionError,
  type EventInput,
  messageOf,
  type Problem,
  parseValue,
  type Runtime,
  type SessionDefinition,
} from "../agent/engine.ts";
import { checkWhenUnsure } from "../agent/questions/interaction.ts";
import { type Scheme, type Verifier, verifierOf } from "../http/webhook-signatures.ts";
import { checkOptions, checkSynchronous, optionsOf } from "../machines/strict-options.ts";
import { parseTiming, type SchedulePolicies, schedulePolicies, type Timing, type TimingOptions } from "./timing.ts";

export interface Identity {
  readonly sub: string;
  readonly roles: readonly string[];
  readonly claims?: Readonly<Record<string, unknown>>;
}

export interface TriggerOptions {
  /** What the model is asked to do. A workflow or a task agent needs none. */
  readonly instruction?: string;
  /** The input of the sessions that it starts. */
  readonly input?: unknown;
  /** The default is `default`. */
  readonly tenant?: string;
  /** Whom its runs act for. The default is an identity of the trigger's own, with no role. */
  readonly runAs?: Identity;
  /** The default is to decline. */
  readonly whenUnsure?: WhenUnsure;
}

export interface ScheduleOptions extends TriggerOptions, TimingOptions, Partial<SchedulePolicies> {
  /** Runs every occurrence in this one session. The default is a new session for each. */
  readonly session?: string;
  /** Lets it run in `session` though somebody else started that, and reads what its runs say. */
  readonly join?: boolean;
}

/** Where an outside event goes: to a run, or as a typed event to a session or a topic. */
export type Route =
  | {
      /** The default is a new session, named after the delivery. */
      readonly session?: string;
      /** Lets it run in `session` though somebody else started that, and reads what the run says. */
      readonly join?: boolean;
      readonly input?: unknown;
      /** What the model is shown, marked as data. The default is the whole payload. */
      readonly data?: unknown;
      readonly event?: undefined;
    }
  | {
      readonly session: string;
      readonly event: EventInput;
      /** Starts the session if it does not exist. */
      readonly input?: unknown;
    }
  | { readonly topic: string; readonly event: EventInput };

export interface OutsideOptions<Payload, About> extends TriggerOptions {
  /** Checks each payload, and types it for `map`. */
  readonly payload?: z.ZodType<Payload>;
  /** Filters and routes. Anything falsy drops the event, and `true` takes the default route. It must be repeatable. */
  map?(payload: Payload, about: About): Route | boolean | null | undefined;
}

export interface WebhookOptions<Payload> extends OutsideOptions<Payload, { readonly headers: Headers }> {
  /** Several, while one replaces another. */
  readonly secret: string | undefined | readonly string[];
  /** The default is `standard`. */
  readonly scheme?: Scheme;
}

export interface NatsOptions<Payload> extends OutsideOptions<Payload, { readonly subject: string }> {
  readonly subject: string;
  /** The default is the cluster's own NATS, or else `NATS_URL`. */
  readonly url?: string;
}

export interface FileChange {
  readonly change: "written" | "removed";
  /** From the watched folder, with forward slashes. */
  readonly path: string;
  readonly bytes: number;
  readonly modifiedAt: string;
}

export interface FileOptions extends OutsideOptions<FileChange, { readonly file: string }> {
  /** A folder, with all below it, or one file. */
  readonly path: string;
}

/** A message as a trigger gets it. Anybody can write any of it, `from` included. */
export interface Email {
  readonly from: string;
  readonly to: readonly string[];
  readonly cc: readonly string[];
  readonly subject: string;
  /** For a message that has only HTML, its text. */
  readonly text: string;
  readonly receivedAt: string;
  readonly messageId?: string;
  readonly inReplyTo?: string;
  readonly attachments: readonly { readonly name: string; readonly mediaType: string; readonly size: number }[];
  /** Whether part of the message was left out, for its size or because it could not be read. */
  readonly truncated: boolean;
}

export interface EmailOptions extends OutsideOptions<Email, { header(name: string): string | undefined }> {
  /** Such as `imaps://claims%40example.com@imap.example.com/INBOX`. */
  readonly url: string | undefined;
  /** In place of one in the URL. */
  readonly password?: string;
  /** For OAuth, in place of a password. It is called for each connection. */
  accessToken?(): string | Promise<string>;
}

export type ScheduleTrigger = ScheduleOptions &
  SchedulePolicies & { readonly type: "schedule"; readonly timing: Timing };
export type WebhookTrigger = OutsideOptions<unknown, { readonly headers: Headers }> & {
  readonly type: "webhook";
  readonly verifier: Verifier;
};
export type NatsTrigger = NatsOptions<unknown> & { readonly type: "nats" };
export type FileTrigger = FileOptions & { readonly type: "file" };
export type EmailTrigger = EmailOptions & { readonly type: "email" };
export type OutsideTrigger = WebhookTrigger | NatsTrigger | FileTrigger | EmailTrigger;
export type TriggerDefinition = ScheduleTrigger | OutsideTrigger;
export type Triggers = Readonly<Record<string, TriggerDefinition>>;

const SHARED = { instruction: true, input: true, tenant: true, runAs: true, whenUnsure: true } as const;
const OUTSIDE = { ...SHARED, payload: true, map: true } as const;
const TIMING = { cron: true, timeZone: true, every: true, at: true } as const;
const SCHEDULE_OPTIONS = optionsOf<ScheduleOptions>({
  ...SHARED,
  ...TIMING,
  missed: true,
  overlap: true,
  session: true,
  join: true,
});
const WEBHOOK_OPTIONS = optionsOf<WebhookOptions<unknown>>({ ...OUTSIDE, secret: true, scheme: true });
const NATS_OPTIONS = optionsOf<NatsOptions<unknown>>({ ...OUTSIDE, subject: true, url: true });
const FILE_OPTIONS = optionsOf<FileOptions>({ ...OUTSIDE, path: true });
const EMAIL_OPTIONS = optionsOf<EmailOptions>({ ...OUTSIDE, url: true, password: true, accessToken: true });
const IDENTITY_OPTIONS = optionsOf<Identity>({ sub: true, roles: true, claims: true });

function checkTrigger(
  owner: string,
  options: TriggerOptions & { readonly map?: unknown; readonly payload?: unknown },
  known: readonly string[],
): void {
  // `type` lets a stored or spread trigger be declared again.
  checkOptions(owner, options, [...known, "type"]);
  checkSynchronous(`${owner}: \`map\``, options.map);
  if (options.payload !== undefined && !(options.payload instanceof z.ZodType))
    throw new DefinitionError(`${owner}: \`payload\` must be a zod schema.`);
  if (options.payload) checkSchema(`${owner}: \`payload\``, options.payload);
  if (options.runAs !== undefined) checkOptions(`${owner}: \`runAs\``, options.runAs, IDENTITY_OPTIONS);
}

/**
 * Runs on a timetable: `cron` in a `timeZone`, `every` so often, or once `at` a time.
 *
 * @example
 * schedule({ cron: "0 9 * * 1-5", timeZone: "Europe/Paris", instruction: "Summarise the open tickets." });
 */
export function schedule(options: ScheduleOptions): ScheduleTrigger {
  checkTrigger("A schedule", options, SCHEDULE_OPTIONS);
  try {
    const { missed, overlap } = options;
    return { ...options, ...schedulePolicies({ missed, overlap }), type: "schedule", timing: parseTiming(options) };
  } catch (error) {
    throw new DefinitionError(`A schedule is not valid. ${messageOf(error)}`);
  }
}

/**
 * Runs on a signed request to `/v1/webhooks/{agent}/{trigger}`.
 *
 * @example
 * webhook({ secret: process.env.HOOK_SECRET, instruction: "Triage this ticket." });
 */
export function webhook<Payload = unknown>(options: WebhookOptions<Payload>): WebhookTrigger {
  checkTrigger("A webhook", options, WEBHOOK_OPTIONS);
  const { secret, scheme = "standard", ...rest } = options;
  return { ...rest, type: "webhook", verifier: verifierOf(scheme, [secret].flat()) };
}

/**
 * Runs on each message of a NATS subject, read through JetStream.
 *
 * @example
 * natsSubject({ subject: "alerts.>", instruction: "Find the cause of this alert." });
 */
export function natsSubject<Payload = unknown>(options: NatsOptions<Payload>): NatsTrigger {
  checkTrigger("A NATS trigger", options, NATS_OPTIONS);
  if (!/^[^\s.*>$_][^\s.*>]*(\.([^\s.*>]+|\*))*(\.>)?$/.test(options.subject ?? ""))
    throw new DefinitionError(`"${options.subject}" is not a NATS subject that begins with a plain token.`);
  return { ...options, type: "nats" };
}

/**
 * Runs when a file is written or removed.
 *
 * @example
 * fileChange({ path: "./inbox", instruction: "File this invoice.", map: ({ change }) => change === "written" });
 */
export function fileChange(options: FileOptions): FileTrigger {
  checkTrigger("A file trigger", options, FILE_OPTIONS);
  if (typeof options.path !== "string" || options.path === "") throw new DefinitionError("fileChange needs a `path`.");
  return { ...options, type: "file" };
}

/**
 * Runs on each new message in an IMAP folder. It needs the packages `imapflow` and `mailparser`.
 *
 * @example
 * newEmail({ url: process.env.IMAP_URL, instruction: "Open a claim for this message." });
 */
export function newEmail(options: EmailOptions): EmailTrigger {
  checkTrigger("An e-mail trigger", options, EMAIL_OPTIONS);
  const url = /^imaps?:/.test(options.url ?? "") ? URL.parse(options.url ?? "") : null;
  if (!url?.username)
    throw new DefinitionError("newEmail needs a `url` such as imaps://user@host/INBOX. Is its variable set?");
  if (!(url.password || options.password || options.accessToken))
    throw new DefinitionError("newEmail needs a `password` or an `accessToken`. Is its variable set?");
  return { ...options, type: "email" };
}

export function triggersOf(definition: SessionDefinition | undefined): Triggers {
  return (definition as { config?: { triggers?: Triggers } } | undefined)?.config?.triggers ?? {};
}

/** The tenant matters only for an agent that is defined at run time. */
export async function findTrigger(
  runtime: Pick<Runtime, "definitionOf">,
  tenant: string,
  agent: string,
  name: string,
): Promise<TriggerDefinition | undefined> {
  const definition = await runtime
    .definitionOf({ tenant, agent, session: "" })
    .catch((error: Problem) => (error.code === "not_found" ? undefined : Promise.reject(error)));
  const triggers = triggersOf(definition);
  return Object.hasOwn(triggers, name) ? triggers[name] : undefined;
}

export interface TriggerHost {
  readonly name: string;
  readonly roles: readonly string[];
  readonly input: SessionDefinition["input"];
  /** Whether a session knows what to do without an instruction. */
  readonly hasTask: boolean;
  /** Whether a session ends with its first run, as a workflow's does. */
  readonly runsOnce: boolean;
}

export function checkTriggers(
  { name: agent, roles, input, hasTask, runsOnce }: TriggerHost,
  triggers: Triggers = {},
): void {
  for (const [name, trigger] of Object.entries(triggers)) {
    const owner = `"${agent}", trigger "${name}"`;
    const refuse = (why: string): never => {
      throw new DefinitionError(`${owner}: ${why}`);
    };
    if (!/^[A-Za-z][\w-]{0,62}$/.test(name)) refuse("a name is a letter and then up to 62 letters, digits, _ and -.");
    if (!["schedule", "webhook", "nats", "file", "email"].includes(trigger?.type))
      refuse("make it with schedule, webhook, natsSubject, fileChange or newEmail.");
    const mapped = trigger.type !== "schedule" && trigger.map !== undefined;
    if (!trigger.instruction && !hasTask && !mapped) refuse("it needs an `instruction`.");
    if (!mapped && input && parseValue(input, trigger.input).error !== undefined)
      refuse("it needs an `input` that fits the schema.");
    if (runsOnce && "session" in trigger && trigger.session)
      refuse("each run of a workflow needs a session of its own.");
    checkWhenUnsure(owner, trigger.whenUnsure);
    const { runAs } = trigger;
    if (runAs && (!runAs.sub || !Array.isArray(runAs.roles))) refuse("`runAs` needs `sub` and `roles`.");
    if (runAs && !runAs.roles.some((role) => roles.includes(role)))
      refuse(`\`runAs\` holds none of its roles (${roles.join(", ")}).`);
  }
}
