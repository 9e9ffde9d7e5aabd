/** CloudEvents 1.0 over HTTP, in binary and structured mode. */
import { z } from "zod";
import { describeIssues } from "../machines/events.ts";
import { LIMITS } from "../machines/limits.ts";
import { Problem } from "../machines/problem.ts";

const name = z.string().min(1).max(LIMITS.nameLength);
const envelope = z.looseObject({
  specversion: z.literal("1.0"),
  id: name,
  source: z.string().min(1).max(2048),
  type: name,
  datacontenttype: z.string().nullish(),
  data: z.unknown().optional(),
  data_base64: z.base64().nullish(),
});

/** Its attributes, extensions included, with `data` decoded. */
export interface CloudEvent {
  readonly id: string;
  readonly source: string;
  readonly type: string;
  readonly data?: unknown;
  readonly [attribute: string]: unknown;
}

type Headers = Readonly<Record<string, string | string[] | undefined>>;
type ReadJson = (bytes: Uint8Array) => unknown;

export function isCloudEvent(headers: Headers): boolean {
  return (
    headers["ce-specversion"] !== undefined || String(headers["content-type"]).startsWith("application/cloudevents")
  );
}

export function readCloudEvent(headers: Headers, body: Uint8Array, readJson: ReadJson): CloudEvent {
  const contentType = String(headers["content-type"] ?? "");
  if (contentType.startsWith("application/cloudevents-batch"))
    throw new Problem("invalid_request", "Send CloudEvents one at a time, not in batches.");
  const isBinary = headers["ce-specversion"] !== undefined && !contentType.startsWith("application/cloudevents");
  const { data: event, error } = envelope.safeParse(isBinary ? attributesIn(headers) : readJson(body));
  if (!event) throw new Problem("invalid_request", `The CloudEvent is not valid: ${describeIssues(error)}`);
  const { data_base64: encoded, ...attributes } = event;
  if (isBinary) return { ...attributes, data: dataOf(body, contentType, readJson) };
  if (!encoded) return attributes;
  return { ...attributes, data: dataOf(Buffer.from(encoded, "base64"), event.datacontenttype ?? "", readJson) };
}

function attributesIn(headers: Headers): Record<string, string> {
  const decoded = (value: string): string => {
    try {
      return decodeURIComponent(value);
    } catch {
      // Several SDKs do not encode, so a lone percent sign stands for itself.
      return value;
    }
  };
  const attributes = Object.entries(headers).filter(([header]) => /^ce-[a-z0-9]+$/.test(header));
  return Object.fromEntries(attributes.map(([header, value]) => [header.slice("ce-".length), decoded(String(value))]));
}

function dataOf(bytes: Uint8Array, contentType: string, readJson: ReadJson): unknown {
  if (bytes.length === 0) return undefined;
  if (contentType === "" || /[/+]json\b/i.test(contentType)) return readJson(bytes);
  return /^text\/|[/+]xml\b/i.test(contentType) ? new TextDecoder().decode(bytes) : new Uint8Array(bytes);
}
