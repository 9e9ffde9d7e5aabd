/** Brings the triggers of the app's code to life on each node. */

import { type Extension, messageOf, Problem, type Runtime, sleep, type Teardown } from "../agent/engine.ts";
import type { Notifier } from "../agent/notifications/notifier.ts";
import { scheduleCommands } from "./commands.ts";
import { type Identify, identifyService } from "./identity.ts";
import { mailboxSession } from "./mailbox-session.ts";
import { quotaSession } from "./quota.ts";
import { triggerRoutes } from "./routes.ts";
import { scheduleSession } from "./schedule-session.ts";
import { declare } from "./schedules.ts";
import { type TriggerDefinition, triggersOf } from "./trigger.ts";
import { watchSession } from "./watch-session.ts";

const RETRY_MS = 500;

/** Keeps schedules, receives webhooks, and follows subjects and files. */
export function triggersExtension(notifier: Notifier, identify: Identify | undefined): Extension {
  return {
    name: "troupe.triggers",
    sessions: [watchSession, mailboxSession, scheduleSession(notifier, identify !== undefined), quotaSession],
    routes: triggerRoutes,
    commands: scheduleCommands,
    setUp: (_, provide) => provide(identifyService, identify),
    start: startTriggers,
  };
}

async function startTriggers(runtime: Runtime): Promise<Teardown> {
  const stops: Teardown[] = [];
  const stop = async (): Promise<void> => {
    for (const one of stops.splice(0)) if (one) await one();
  };
  /** A node must come up even while no other can take its requests yet, so only the first try holds up its start. */
  const keepTrying = async (begin: () => Promise<Teardown>, about: object): Promise<void> => {
    while (!runtime.closing) {
      await sleep(runtime.clock, RETRY_MS);
      try {
        if (!runtime.closing) stops.push(await begin());
        return runtime.closing ? await stop() : undefined;
      } catch (error) {
        runtime.logger.warn({ ...about, reason: messageOf(error) }, "A trigger is not running yet");
      }
    }
  };
  const starting = runtime.app.agents.flatMap((definition) =>
    Object.entries(triggersOf(definition)).map(async ([name, trigger]) => {
      const agent = definition.name;
      const begin = (): Promise<Teardown> => startTrigger(runtime, agent, name, trigger);
      try {
        stops.push(await begin());
      } catch (error) {
        if (!(error instanceof Problem && error.retryable))
          throw new Error(`The trigger "${name}" of "${agent}" cannot start: ${messageOf(error)}`, { cause: error });
        void keepTrying(begin, { agent, trigger: name });
      }
    }),
  );
  const failed = (await Promise.allSettled(starting)).find((result) => result.status === "rejected");
  if (!failed) return stop;
  await stop();
  throw failed.reason;
}

async function startTrigger(
  runtime: Runtime,
  agent: string,
  name: string,
  trigger: TriggerDefinition,
): Promise<Teardown> {
  if (trigger.type === "schedule")
    return runtime.roles.includes("actors") ? declare(runtime, agent, name, trigger) : undefined;
  if (trigger.type === "webhook" || !runtime.roles.includes("workers")) return undefined;
  if (trigger.type === "email")
    return (await import("./mail-source.ts")).followMailbox(runtime, { agent, name, trigger });
  if (trigger.type === "nats")
    return (await import("./nats-source.ts")).followSubject(runtime, { agent, name, trigger });
  return (await import("./file-source.ts")).followFiles(runtime, { agent, name, trigger });
}
