/** Takes an outside event to its session, whichever way it came. */

import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { type Assignment, idOf, relayed } from "../agent/assignments/assignment.ts";
import { describeIssues, isDeeper, LIMITS, Problem, type Runtime, type SessionDefinition } from "../engine.ts";
import { checkMayRun, currentIdentity, ownIdentity } from "./identity.ts";
import { findTrigger, type OutsideTrigger, type Route } from "./trigger.ts";

export interface Source<T extends OutsideTrigger = OutsideTrigger> {
  readonly agent: string;
  readonly name: string;
  readonly trigger: T;
}

export interface Arrival {
  /** The same on a redelivery. */
  readonly id: string;
  readonly payload: unknown;
  /** The second argument of the trigger's `map`. */
  readonly about: object;
}

export type Taken = { readonly ignored: true } | { readonly session: string } | { readonly topic: string };

/** Resolves once the event is stored. What its session then refuses becomes a dead letter. */
export async function receive(runtime: Runtime, source: Source, arrival: Arrival): Promise<Taken> {
  const { agent, name, trigger } = source;
  const { id, about } = arrival;
  const payload = checkPayload(source, arrival.payload);
  const { type, tenant = "default", runAs, instruction, whenUnsure } = trigger;
  const mapped = trigger.map ? trigger.map(payload as never, about as never) : true;
  if (mapped instanceof Promise) throw new TypeError(`The \`map\` of the trigger "${name}" must not be async.`);
  if (!mapped) return { ignored: true };
  const route: Route = mapped === true ? {} : mapped;
  const as = runAs ? await currentIdentity(runtime, { ...runAs, tenant }) : ownIdentity(tenant, agent, name);
  const key = idOf(agent, name, id);
  if (route.event) {
    const receivers = runtime.app.agents.filter((definition) => "topic" in route || definition.name === agent);
    // Without `runAs` no role is checked, so a payload that picks the type must not reach the runtime's own events.
    if (!runAs && !receivers.some((definition) => declares(definition, route.event.type))) {
      throw new Problem(
        "forbidden",
        `Without \`runAs\`, the trigger "${name}" can send only events that the app declares under \`events\` or \`items\`.`,
      );
    }
    const sender = runAs ? as : relayed(as);
    if ("topic" in route) await runtime.publish(sender, route.topic, route.event, { key });
    else {
      const { session, input } = route;
      const start = input === undefined ? undefined : { input };
      await runtime.enqueue(sender, { agent, session }, route.event, { key, start });
    }
    return "topic" in route ? { topic: route.topic } : { session: route.session };
  }
  const { session = `${name}-${key}`, input = trigger.input, data = payload } = route;
  if (runAs) await checkMayRun(runtime, as, agent, input);
  const shared = route.session !== undefined;
  const assignment: Assignment = {
    id: key,
    trigger: { type, name, delivery: id.slice(0, 128) },
    as,
    instruction,
    data: typeof data === "string" ? data : JSON.stringify(data),
    shared,
    whenUnsure,
    // A session that the payload names has its own past, and must not read that of others.
    history: shared ? undefined : `past:${idOf(agent, name, as.sub)}`,
  };
  const event = { type: "work.assigned", data: assignment };
  await runtime.enqueue(relayed(as), { agent, session }, event, { key, start: { input }, label: `trigger.${name}` });
  return { session };
}

const isTooDeep = (payload: unknown): boolean => isDeeper(payload, LIMITS.jsonDepth);

function checkPayload({ name, trigger }: Source, payload: unknown): unknown {
  if (isTooDeep(payload))
    throw new Problem("too_large", `A payload may be nested at most ${LIMITS.jsonDepth} levels deep.`);
  const checked = trigger.payload?.safeParse(payload) ?? { data: payload, error: undefined };
  if (!checked.error) return checked.data;
  throw new Problem(
    "invalid_event",
    `The payload for the trigger "${name}" is not valid: ${describeIssues(checked.error)}`,
  );
}

function declares(definition: SessionDefinition, type: string): boolean {
  const { config } = definition as { config?: Pick<LooseAgentConfig, "events" | "items"> };
  const kinds = config ? (config.items ?? []) : [definition.root, ...definition.kinds.values()];
  return (
    Object.hasOwn(config?.events ?? {}, type) || kinds.some((kind) => kind.events.has(type) || kind.listens.has(type))
  );
}

/** Like `receive`, for sources that have no sender to tell: what can never be taken becomes a dead letter. */
export async function receiveOrBury(runtime: Runtime, source: Source, arrival: Arrival): Promise<void> {
  try {
    await receive(runtime, source, arrival);
  } catch (error) {
    if (error instanceof Problem && error.status >= 429) throw error;
    const { agent, name, trigger } = source;
    runtime.logger.error({ agent, trigger: name, err: error }, "A trigger could not take an event");
    const failed = new Problem("handler_failed", `The trigger "${name}" failed. The node's log has the cause.`);
    const text = isTooDeep(arrival.payload) ? undefined : JSON.stringify(arrival.payload);
    await runtime.deadLetter({
      caller: ownIdentity(trigger.tenant ?? "default", agent, name),
      event: { type: `trigger.${name}`, data: text?.slice(0, 64_000) },
      key: idOf(agent, name, arrival.id),
      reason: (error instanceof Problem ? error : failed).toJSON(),
    });
  }
}

export interface WebhookRequest {
  readonly agent: string;
  readonly trigger: string;
  /** Finds an agent that is defined at run time. A run's tenant is always the trigger's own. */
  readonly tenant?: string;
  readonly headers: Headers;
  /** Exactly as it came. */
  readonly body: Buffer;
}

/** Checks a webhook's signature and stores its event. It resolves with the body of the answer. */
export async function receiveWebhook(runtime: Runtime, request: WebhookRequest): Promise<object> {
  const { agent, trigger: name, headers, body, tenant = "default" } = request;
  const trigger = await findTrigger(runtime, tenant, agent, name);
  if (trigger?.type !== "webhook") throw new Problem("not_found", "There is no such webhook.");
  const { id, payload, answer } = trigger.verifier.verify(body, headers, runtime.clock.now());
  return answer ?? receive(runtime, { agent, name, trigger }, { id, payload, about: { headers } });
}
