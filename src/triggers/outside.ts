/** Takes an outside event to its session, whichever way it came. */

import type { LooseAgentConfig } from "../agent/agent-config.ts";
import { type Assignment, idOf, relayed } from "../agent/assignments/assignment.ts";
import {
  checkOptions,
  DefinitionError,
  isDeeper,
  LIMITS,
  Problem,
  parseValue,
  type Runtime,
  type SessionDefinition,
  type Start,
  writeJson,
} from "../agent/engine.ts";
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
  if (!mapped) return { ignored: true };
  const route: Route = mapped === true ? {} : checkRoute(name, mapped);
  const identity = runAs ? await currentIdentity(runtime, { ...runAs, tenant }) : ownIdentity(tenant, agent, name);
  // Many outside senders share this identity, so `via` keeps features from treating it as one person.
  const as = { ...identity, via: type };
  const key = idOf(agent, name, id);
  const startWith = async (input: unknown): Promise<Start> => {
    // A payload that the session's own schema has parsed must not be transformed a second time.
    const schema = input === payload && trigger.payload;
    const parsed = schema && schema === (await runtime.definitionOf({ tenant, agent, session: "" })).input;
    return parsed ? { input, parsed } : { input };
  };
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
      const start = input === undefined ? undefined : await startWith(input);
      await runtime.enqueue(sender, { agent, session }, route.event, { key, start });
    }
    return "topic" in route ? { topic: route.topic } : { session: route.session };
  }
  const { session = `${name}-${key}`, input = trigger.input, data = payload } = route;
  const start = await startWith(input);
  if (runAs) await checkMayRun(runtime, as, agent, start);
  const shared = route.session !== undefined;
  const assignment: Assignment = {
    id: key,
    trigger: { type, name, delivery: id.slice(0, 128) },
    as,
    instruction,
    data: typeof data === "string" ? data : writeJson(data),
    shared,
    join: route.join,
    whenUnsure,
  };
  const event = { type: "work.assigned", data: assignment };
  await runtime.enqueue(relayed(as), { agent, session }, event, { key, start, label: `trigger.${name}` });
  return { session };
}

const ROUTE_OPTIONS = ["session", "join", "input", "data", "event", "topic"];

/** Without this check, a misspelt `event` or a promise would take the default route and start a run. */
function checkRoute(trigger: string, route: Route): Route {
  const owner = `What the \`map\` of the trigger "${trigger}" returned`;
  if (route instanceof Promise) {
    route.catch(() => {});
    throw new DefinitionError(`${owner} is a promise. It must answer at once.`);
  }
  checkOptions(owner, route, ROUTE_OPTIONS);
  if ("topic" in route && !route.event) throw new DefinitionError(`${owner} has a \`topic\` and no \`event\`.`);
  return route;
}

const isTooDeep = (payload: unknown): boolean => isDeeper(payload, LIMITS.jsonDepth);

function checkPayload({ name, trigger }: Source, payload: unknown): unknown {
  if (isTooDeep(payload))
    throw new Problem("too_large", `A payload may be nested at most ${LIMITS.jsonDepth} levels deep.`);
  const checked = trigger.payload ? parseValue(trigger.payload, payload) : { value: payload };
  if (checked.error === undefined) return checked.value;
  throw new Problem("invalid_event", `The payload for the trigger "${name}" is not valid: ${checked.error}`);
}

function declares(definition: SessionDefinition, type: string): boolean {
  const { config } = definition as { config?: Pick<LooseAgentConfig, "events" | "items"> };
  const kinds = config ? (config.items ?? []) : [definition.root, ...definition.kinds.values()];
  return (
    Object.hasOwn(config?.events ?? {}, type) || kinds.some((kind) => kind.events.has(type) || kind.listens.has(type))
  );
}

/** Like `receive`, for sources that have no sender to tell: what can never be taken becomes a dead letter. */
export async function receiveOrDeadLetter(runtime: Runtime, source: Source, arrival: Arrival): Promise<void> {
  try {
    await receive(runtime, source, arrival);
  } catch (error) {
    if (error instanceof Problem && error.status >= 429) throw error;
    const { agent, name, trigger } = source;
    runtime.logger.error({ agent, trigger: name, err: error }, "A trigger could not take an event");
    const failed = new Problem("handler_failed", `The trigger "${name}" failed. The node's log has the cause.`);
    const text = isTooDeep(arrival.payload) ? undefined : writeJson(arrival.payload);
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
