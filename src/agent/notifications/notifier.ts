import { DefinitionError, type EffectDefinition, EffectError, type EffectFamily, type Step } from "../engine.ts";
import { type Channel, checkTenants, NOTIFICATION_TYPES, type Notification, type Send } from "./notification.ts";

/** With the backoff between them, about 45 minutes. */
const ATTEMPTS = 16;
export const NOTIFY = "notify";

type Notice = Pick<Notification, "type" | "text" | "item" | "roles" | "for">;

interface Job extends Notice {
  readonly tenant: string;
  /** Counted among that tenant's channels, so that no change to the app's list can lead it to another tenant's. */
  readonly channel: number;
  readonly at: number;
}

type Outlet = Pick<Channel, "tenants" | "types"> & { readonly definition: EffectDefinition<Job> };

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
  readonly #channels: readonly Outlet[];

  constructor(given: Send | Channel | readonly (Send | Channel)[] = []) {
    this.#channels = [given]
      .flat()
      .map((channel) => (typeof channel === "function" ? { send: channel } : channel))
      .map((channel) => ({ definition: effectOf(channel), tenants: channel.tenants, types: channel.types }));
    this.effects = { [NOTIFY]: { pick: ({ tenant, channel }) => this.#of(tenant)[channel]?.definition ?? REMOVED } };
  }

  get silent(): boolean {
    return this.#channels.length === 0;
  }

  send(step: Pick<Step, "run" | "now" | "address">, notice: Notice): void {
    const { tenant } = step.address;
    for (const [channel, { types }] of this.#of(tenant).entries()) {
      if (types?.includes(notice.type) ?? true) step.run(NOTIFY, { ...notice, tenant, channel, at: step.now });
    }
  }

  #of(tenant: string): readonly Outlet[] {
    return this.#channels.filter(({ tenants = "all" }) => tenants === "all" || tenants.includes(tenant));
  }
}

function effectOf(channel: Channel): EffectDefinition<Job> {
  if (typeof channel?.send !== "function")
    throw new DefinitionError("`notify` takes functions, or objects with `send`.");
  if (channel.tenants !== undefined) checkTenants("A channel", channel.tenants);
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
