/** What is refused before it reaches any session. */

import { holdsAny } from "../machines/access.ts";
import { eventData } from "../machines/admission.ts";
import { BUILT_IN_EVENTS } from "../machines/events.ts";
import { writeJson } from "../machines/json.ts";
import { LIMITS } from "../machines/limits.ts";
import { messageOf, Problem } from "../machines/problem.ts";
import type { Caller, EventInput, Start } from "../machines/records.ts";
import { seal } from "../machines/seal.ts";
import { plainSizeOf } from "../machines/sealed-mark.ts";
import type { SessionDefinition } from "../machines/session.ts";

/** Returns the value as the bus would carry it, so that a local owner gets what a remote one would. */
export function checkSize<T>(value: T, what: string): T {
  let sealed: T;
  try {
    sealed = seal(value, 4);
  } catch (error) {
    throw error instanceof Problem ? error : new Problem("invalid_event", `${what} is not valid: ${messageOf(error)}`);
  }
  // Escapes and long numbers can make JSON some times longer than its estimate, but never this much.
  if (sealed === undefined || (typeof sealed === "object" && sealed && plainSizeOf(sealed) < LIMITS.eventBytes / 64))
    return sealed;
  const text = writeJson(sealed);
  if (text.length * 3 > LIMITS.eventBytes && Buffer.byteLength(text) > LIMITS.eventBytes) {
    throw new Problem("too_large", `${what} is larger than ${LIMITS.eventBytes} bytes.`);
  }
  return sealed;
}

/** Only the app's own code may say that an input is already parsed. */
export function checkStart(caller: Caller, start: Start | undefined): Start | undefined {
  return start && { input: checkSize(start.input, "The session's input"), parsed: caller.system && start.parsed };
}

export function checkEvent(event: EventInput): EventInput {
  const { type, data, item } = event ?? {};
  if (typeof type !== "string" || type === "") throw new Problem("invalid_event", "An event needs a `type`.");
  if (item !== undefined && (typeof item !== "string" || item.length > LIMITS.nameLength)) {
    throw new Problem("invalid_event", "`item` must be the id of an item.");
  }
  if (item === "session") throw new Problem("invalid_event", "Leave `item` out for an event that goes to the session.");
  return { type, data: checkSize(data, "The event's data"), item };
}

/** A topic may have no subscriber, so a wrong event is caught here or never. */
export function checkTopicEvent(definitions: Iterable<SessionDefinition>, caller: Caller, event: EventInput): void {
  const { type, item } = checkEvent(event);
  if (item !== undefined || Object.hasOwn(BUILT_IN_EVENTS, type)) {
    throw new Problem("invalid_event", "An event for an item, or a built-in one, cannot go to a topic.");
  }
  const declared = [...definitions].flatMap((definition) => definition.events.get(type) ?? []);
  if (declared.length === 0) throw new Problem("unknown_event", `No agent has an event "${type.slice(0, 128)}".`);
  const allowed = declared.filter(({ from }) => caller.system || holdsAny(caller, from));
  let refusal: unknown = new Problem("forbidden", `None of your roles may send "${type}".`);
  for (const definition of allowed) {
    try {
      eventData(definition, event);
      return;
    } catch (error) {
      refusal = error;
    }
  }
  throw refusal;
}
