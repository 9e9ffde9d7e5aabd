import { DefinitionError, type EffectDefinition, EffectError, type EffectFamily, type Step } from "../engine.ts";
import { type Channel, NOTIFICATION_TYPES, type Notification, type Send } from "./notification.ts";

/** With the backoff between them, about 45 minutes. */
const ATTEMPTS = 16;
export const NOTIFY = "notify";

type Notice = Pick<Notification, "type" | "text" | "item" | "roles" | "for">;

interface Job extends Notice {
  readonly channel: number;
  readonly at: number;
}

const REMOVED: EffectDefinition<Job> = {
  effect: "read",
  run() {
    throw new EffectError("The app no longer has this notification channel.");
  },
};

/** Turns a notice into one durable effect per channel, in the commit of what it is about. */
export class Notifier {
  /** Add these to the effects of any session that sends. */
  readonly effects: { readonly [NOTIFY]: EffectFamily<Job> };
  readonly #channels: readonly Channel[];

  constructor(given: Send | Channel | readonly (Send | Channel)[] = []) {
    this.#channels = [given].flat().map((channel) => (typeof channel === "function" ? { send: channel } : channel));
    const definitions = this.#channels.map(effectOf);
    this.effects = { [NOTIFY]: { pick: ({ channel }) => definitions[channel] ?? REMOVED } };
  }

  get silent(): boolean {
    return this.#channels.length === 0;
  }

  send(step: Pick<Step, "run" | "now">, notice: Notice): void {
    for (const [channel, { types }] of this.#channels.entries()) {
      if (types?.includes(notice.type) ?? true) step.run(NOTIFY, { ...notice, channel, at: step.now });
    }
  }
}

function effectOf(channel: Channel): EffectDefinition<Job> {
  if (typeof channel?.send !== "function")
    throw new DefinitionError("`notify` takes functions, or objects with `send`.");
  const stranger = channel.types?.find((type) => !NOTIFICATION_TYPES.includes(type));
  if (stranger !== undefined)
    throw new DefinitionError(`"${stranger}" is not a type of notification (${NOTIFICATION_TYPES.join(", ")}).`);
  return {
    effect: channel.effect ?? "once",
    background: true,
    timeout: "30s",
    attempts: ATTEMPTS,
    async run({ channel: _, ...notice }, context) {
      await channel.send({ id: context.idempotencyKey, ...context.address, ...notice }, context);
    },
  };
}
