import type { IncomingMessage } from "node:http";
import { publicUrl } from "../http/public-url.ts";
import { Problem } from "../machines/problem.ts";

/** Where callers reach the API, with no slash at the end: `TROUPE_PUBLIC_URL`, or else what this request says. */
export function baseUrlOf({ headers, socket }: IncomingMessage, basePath: string): string {
  const configured = publicUrl();
  if (configured) return new URL(configured).pathname === "/" ? configured + basePath : configured;
  const first = (name: string): string | undefined =>
    String(headers[name] ?? "")
      .split(",")[0]
      ?.trim() || undefined;
  const isSecure = first("x-forwarded-proto") === "https" || "encrypted" in socket;
  const origin = `${isSecure ? "https" : "http"}://${first("x-forwarded-host") ?? headers.host}`;
  if (!URL.canParse(origin)) throw new Problem("invalid_request", "The Host header is not valid.");
  return new URL(origin).origin + basePath;
}
