/** Input is checked on the node that receives it, before it is sent to the session's owner or stored anywhere. */
import {
  type Arrival,
  type Extension,
  type Gateway,
  Problem,
  type Service,
  screeningService,
  sessionKey,
} from "../../agent/engine.ts";
import { Blocked, CheckFailed, type Screen, screenTexts, type TextSource } from "./guardrail.ts";

/** By type of event: the fields of its data that hold somebody's words. */
const FIELDS = new Map<string, readonly [source: TextSource, ...fields: string[]]>([
  ["message", ["message", "text"]],
  ["answer", ["answer", "value"]],
  ["reject", ["reason", "reason"]],
  ["work.assigned", ["trigger", "instruction", "data"]],
  ["artifact.uploading", ["upload", "text"]],
]);

const screenOf = (agent: string): Service<Screen> => ({ name: `guardrails:${agent}` });

const screeningExtension: Extension = {
  name: "troupe.guardrails",
  setUp(runtime, provide) {
    /** The latest arrival from each sender at each session that is still being checked. */
    const pending = new Map<string, Promise<unknown>>();
    provide(screeningService, (arrival) => {
      const screen = runtime.use(screenOf(arrival.address.agent));
      if (!screen) return undefined;
      const key = `${sessionKey(arrival.address)} ${arrival.caller.sub}`;
      const earlier = pending.get(key);
      if (!earlier && arrival.input === undefined && !FIELDS.has(arrival.event?.type ?? "")) return undefined;
      // Checks take different times, and one sender's events must still arrive in the order in which they were sent.
      const checked = screened(arrival, screen, runtime);
      const done = Promise.allSettled([earlier, checked]).then(() => checked);
      const forget = (): unknown => pending.get(key) === last && pending.delete(key);
      const last: Promise<unknown> = done.then(forget, forget);
      pending.set(key, last);
      return done;
    });
  },
};

export function inputExtension(agent: string, screen: Screen): Extension {
  return {
    name: `troupe.guardrails:${agent}`,
    requires: [screeningExtension],
    setUp: (_, provide) => provide(screenOf(agent), screen),
  };
}

async function screened(arrival: Arrival, screen: Screen, { logger }: Gateway): Promise<Arrival> {
  const { caller, address, event } = arrival;
  const check = (value: unknown, source: TextSource): Promise<unknown> =>
    screenTexts(value, (text) => screen(text, { source, caller, address }));
  try {
    const input = await check(arrival.input, "start");
    const [source, ...fields] = FIELDS.get(event?.type ?? "") ?? [];
    if (!event || !source || typeof event.data !== "object" || event.data === null) return { ...arrival, input };
    const data: Record<string, unknown> = { ...event.data };
    for (const field of fields) if (data[field] !== undefined) data[field] = await check(data[field], source);
    return { ...arrival, input, event: { ...event, data } };
  } catch (error) {
    if (error instanceof Blocked) throw new Problem("invalid_event", error.message, { guardrail: true });
    if (!(error instanceof CheckFailed)) throw error;
    logger.warn({ ...address, reason: error.message }, "An input could not be checked");
    throw new Problem("unavailable", "The text could not be checked, so it was not taken. Try again.");
  }
}
