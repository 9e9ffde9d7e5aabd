import type { JsMsg } from "@nats-io/jetstream";
import { z } from "zod";
import { checkName } from "../../machines/address.ts";
import { describeIssues } from "../../machines/events.ts";
import { readJson } from "../../machines/json.ts";
import { LIMITS } from "../../machines/limits.ts";
import { messageOf, Problem } from "../../machines/problem.ts";
import type { DeadLetter } from "../../machines/records.ts";
import { digest } from "../../store/packing.ts";

const TOPIC = "_topic";
const TRACEPARENT = /^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/;
const KEPT_CHARACTERS = 4096;
const BINARY_MODE_ATTRIBUTES = ["id", "type", "source", "item"];

const name = z.string().min(1).max(LIMITS.nameLength);
/** A large whole number arrives exactly, as a BigInt. One such as 1e30 does not, so two ids could pass for one. */
const numericId = z.number().refine((id) => Math.abs(id) <= Number.MAX_SAFE_INTEGER, "Send so large an id as text.");
const plainEvent = z.object({
  id: z.union([name, numericId, z.bigint()]),
  type: name,
  data: z.unknown().optional(),
  item: name.nullish(),
});
const cloudEvent = plainEvent.extend({ source: z.string().min(1).max(2048), data_base64: z.base64().nullish() });

/** A message from an integration. With a `reason`, it can never apply. */
export type Inbound = Omit<DeadLetter, "reason"> & Partial<Pick<DeadLetter, "reason">>;

type Message = Pick<JsMsg, "subject" | "data" | "headers">;

/** Reads plain JSON, or a CloudEvent in structured or binary mode. It never throws. */
export function readInbound(message: Message, natsRoles: readonly string[]): Inbound {
  const [, , ...tokens] = message.subject.split(".");
  // Until its role is accepted the message has none, so that replaying it cannot grant what the app does not.
  let known: Pick<Inbound, "caller" | "to" | "topic"> = {
    caller: { tenant: (tokens[0] ?? "").slice(0, LIMITS.nameLength), sub: "nats", roles: [] },
  };
  try {
    const tenant = decodeToken("tenant", tokens[0]);
    known = { caller: { ...known.caller, tenant } };
    if (tokens.length !== 4) {
      const form = `in.{tenant}.{role}.{agent}.{session} or in.{tenant}.{role}.${TOPIC}.{topic}`;
      throw new Problem("invalid_request", `The subject must end in ${form}. Write a dot in a name as %2E.`);
    }
    const role = decodeToken("role", tokens[1]);
    const target =
      tokens[2] === TOPIC
        ? { topic: decodeToken("topic", tokens[3]) }
        : { to: { agent: decodeToken("agent", tokens[2]), session: decodeToken("session id", tokens[3]) } };
    const accepted = natsRoles.includes(role);
    known = { ...target, caller: { tenant, sub: `nats:${role}`, roles: accepted ? [role] : [] } };
    if (!accepted) throw new Problem("forbidden", `The role "${role}" is not in the app's natsRoles.`);
    return { ...known, ...readBody(message) };
  } catch (error) {
    const problem =
      error instanceof Problem ? error : new Problem("invalid_event", `The message is not JSON: ${messageOf(error)}`);
    return { ...known, ...asText(message), reason: problem.toJSON() };
  }
}

/** What is kept of a message that cannot be stored as an event. */
export function asText({ subject, data }: Message): Pick<Inbound, "key" | "event"> {
  const text = Buffer.from(data).toString();
  return {
    key: digest(`${subject} ${text}`),
    event: { type: "unreadable", data: { subject, text: text.slice(0, KEPT_CHARACTERS) } },
  };
}

function decodeToken(what: string, token = ""): string {
  try {
    return checkName(what, decodeURIComponent(token));
  } catch (error) {
    throw error instanceof Problem ? error : new Problem("invalid_request", `The ${what} is not percent-encoded.`);
  }
}

function jsonOf(bytes: Uint8Array): unknown {
  return bytes.length === 0 ? undefined : readJson(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
}

function readBody({ data, headers }: Message): Pick<Inbound, "key" | "source" | "event" | "trace"> {
  const json = jsonOf(data);
  const attributes = new Map([...(headers ?? [])].map(([header, [value]]) => [header.toLowerCase(), value]));
  const binary = attributes.has("ce-specversion");
  const body = binary
    ? { ...Object.fromEntries(BINARY_MODE_ATTRIBUTES.map((key) => [key, attributes.get(`ce-${key}`)])), data: json }
    : json;
  const parsed = (binary || Object.hasOwn(body ?? {}, "specversion") ? cloudEvent : plainEvent).safeParse(body);
  if (!parsed.success) throw new Problem("invalid_event", `The message is not valid: ${describeIssues(parsed.error)}`);
  const fields = parsed.data as z.output<typeof plainEvent> & Partial<z.output<typeof cloudEvent>>;
  const { id, source, item, data_base64: encoded, ...given } = fields;
  // Many serializers write null for a field that is not set, and base64 for data that they were given as bytes.
  const event = { ...given, ...(item && { item }), ...(encoded && { data: jsonOf(Buffer.from(encoded, "base64")) }) };
  const parent =
    attributes.get("traceparent") ??
    attributes.get("ce-traceparent") ??
    (body as { traceparent?: unknown }).traceparent;
  const trace = typeof parent === "string" && TRACEPARENT.test(parent) ? parent : undefined;
  return { key: String(id), source, event, trace };
}
