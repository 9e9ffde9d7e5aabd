import type { IncomingMessage } from "node:http";

const READS = ["GET", "HEAD", "OPTIONS"];

/**
 * Whether a browser sent this write for a page of another origin. A browser adds the person's cookies to such a request,
 * and sends a form or plain text without asking the server first. Programs send neither header, and hold no cookies.
 */
export function isCrossSiteWrite({ method = "", headers }: IncomingMessage, trusted: readonly string[]): boolean {
  const { origin, "sec-fetch-site": site } = headers;
  if (READS.includes(method) || (origin !== undefined && trusted.includes(origin))) return false;
  // A sibling subdomain is `same-site`, and may be somebody else's.
  if (site !== undefined) return site !== "same-origin" && site !== "none";
  // Browsers leave out Sec-Fetch-Site on plain HTTP. A page cannot set X-Forwarded-Host without the server's consent.
  if (origin === undefined) return false;
  return !URL.canParse(origin) || ![headers.host, headers["x-forwarded-host"]].includes(new URL(origin).host);
}
