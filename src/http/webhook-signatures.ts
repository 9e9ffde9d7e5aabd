/** The ways in which senders sign webhooks. Each checks the raw bytes, and takes a delivery's id only from what is signed. */
import { createHmac, hash, timingSafeEqual } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { readJson } from "../machines/json.ts";
import { DefinitionError, Problem } from "../machines/problem.ts";
import { readCloudEvent } from "./cloud-events.ts";

export type Scheme = "standard" | "github" | "slack" | "stripe" | "svix" | "cloudevents";

const TOLERANCE_MS = 300_000;

export interface Verified {
  readonly id: string;
  readonly payload: unknown;
  /** The answer to a request that only tests the address. It starts nothing. */
  readonly answer?: object;
}

export interface Verifier {
  /** Throws a `Problem` unless one of the secrets signed it. */
  verify(body: Buffer, headers: Headers, now: number): Verified;
}

export function signerOf(owner: string, secret: string | undefined): Webhook {
  try {
    return new Webhook(secret as string);
  } catch {
    throw new DefinitionError(`${owner} needs a \`secret\`: "whsec_" and then base64. Is its variable set?`);
  }
}

function matches(given: string | null, prefix: string, secret: string, ...signed: (string | Buffer)[]): boolean {
  const mac = createHmac("sha256", secret);
  for (const part of signed) mac.update(part);
  const expected = Buffer.from(prefix + mac.digest("hex"));
  const actual = Buffer.from(given ?? "");
  return actual.length === expected.length && timingSafeEqual(actual, expected);
}

/** JSON, or else the text itself. A sender cannot be asked to send a long decimal another way, so it arrives as text. */
export function payloadOf(bytes: Uint8Array): unknown {
  const text = new TextDecoder().decode(bytes);
  try {
    return readJson(text, { inexact: "text" });
  } catch (error) {
    if (error instanceof Problem && error.code === "invalid_request") return text;
    throw error;
  }
}

/** GitHub and Slack may post a form, with JSON in its `payload` field. */
function formOrPayload(body: Buffer, headers: Headers): unknown {
  if (!/^application\/x-www-form-urlencoded/i.test(headers.get("content-type") ?? "")) return payloadOf(body);
  const form = Object.fromEntries(new URLSearchParams(body.toString()));
  return form.payload === undefined ? form : payloadOf(Buffer.from(form.payload));
}

type Check = (body: Buffer, headers: Headers, now: number) => Verified | undefined;

function isRecent(seconds: string, now: number): boolean {
  return Math.abs(now - Number(seconds) * 1000) <= TOLERANCE_MS;
}

/** Svix signs as Standard Webhooks does, under headers of its own name. */
function standardCheck(secret: string, prefix: string): Check {
  const webhook = signerOf("A webhook", secret);
  return (body, headers) => {
    const fields = ["id", "timestamp", "signature"].map((name) => [
      `webhook-${name}`,
      headers.get(`${prefix}-${name}`) ?? "",
    ]);
    try {
      webhook.verify(body, Object.fromEntries(fields), { jsonParse: false });
    } catch {
      return undefined;
    }
    return { id: headers.get(`${prefix}-id`) as string, payload: payloadOf(body) };
  };
}

const SCHEMES: Readonly<Record<Scheme, (secret: string) => Check>> = {
  standard: (secret) => standardCheck(secret, "webhook"),
  svix: (secret) => standardCheck(secret, "svix"),
  stripe: (secret) => (body, headers, now) => {
    // Stripe sends several signatures while a secret is being rolled.
    const fields = (headers.get("stripe-signature") ?? "").split(",", 16);
    const timestamp = fields.find((field) => field.startsWith("t="))?.slice("t=".length) ?? "";
    const isSigned = (field: string): boolean =>
      field.startsWith("v1=") && matches(field, "v1=", secret, `${timestamp}.`, body);
    if (!isRecent(timestamp, now) || !fields.some(isSigned)) return undefined;
    const payload = payloadOf(body);
    const { id } = (payload ?? {}) as { id?: unknown };
    return { id: typeof id === "string" ? id : hash("sha256", body), payload };
  },
  // CloudEvents are not signed. Their senders show a token instead.
  cloudevents: (secret) => (body, headers) => {
    const digest = (text: string): Buffer => hash("sha256", text, "buffer");
    const given = headers.get("authorization")?.replace(/^Bearer +/i, "") ?? "";
    if (!timingSafeEqual(digest(given), digest(secret))) return undefined;
    const payload = readCloudEvent(Object.fromEntries(headers), body, payloadOf);
    return { id: JSON.stringify([payload.source, payload.id]), payload };
  },
  github: (secret) => (body, headers) => {
    if (!matches(headers.get("x-hub-signature-256"), "sha256=", secret, body)) return undefined;
    // GitHub signs neither a time nor its delivery id, so only the body tells a replay from a new event.
    const answer = headers.get("x-github-event") === "ping" ? {} : undefined;
    return { id: hash("sha256", body), payload: formOrPayload(body, headers), answer };
  },
  slack: (secret) => (body, headers, now) => {
    const timestamp = headers.get("x-slack-request-timestamp") ?? "";
    if (!isRecent(timestamp, now)) return undefined;
    if (!matches(headers.get("x-slack-signature"), "v0=", secret, `v0:${timestamp}:`, body)) return undefined;
    const payload = formOrPayload(body, headers);
    const { type, challenge, event_id: event } = (payload ?? {}) as Record<string, unknown>;
    const answer = type === "url_verification" ? { challenge } : undefined;
    return { id: typeof event === "string" ? event : hash("sha256", body), payload, answer };
  },
};

export function verifierOf(scheme: Scheme, secrets: readonly (string | undefined)[]): Verifier {
  if (!Object.hasOwn(SCHEMES, scheme))
    throw new DefinitionError(`A webhook's \`scheme\` is one of: ${Object.keys(SCHEMES).join(", ")}.`);
  if (secrets.length === 0 || secrets.some((secret) => typeof secret !== "string" || secret.trim() === ""))
    throw new DefinitionError("A webhook needs a `secret`. Is its variable set?");
  const checks = (secrets as string[]).map((secret) => SCHEMES[scheme](secret.trim()));
  return {
    verify(body, headers, now) {
      for (const check of checks) {
        const verified = check(body, headers, now);
        if (verified) return verified;
      }
      throw new Problem("unauthenticated", "The signature is missing, wrong or too old.");
    },
  };
}
