/**
 * One streamed POST. `fetch` costs several promises for each chunk, which more than doubles the CPU of a streamed reply.
 * So this uses undici, the library behind `fetch`, directly. Both go through the same global dispatcher and its proxy.
 */
import { Readable } from "node:stream";

export interface Post {
  readonly headers: Record<string, string>;
  readonly body: string;
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly status: number;
  readonly headers: Pick<Headers, "get">;
  readonly body: Readable;
}

let undici: Promise<typeof import("undici")> | undefined;

export async function post(url: URL, request: Post): Promise<Answer> {
  if (!isNodesOwn(globalThis.fetch)) return postWithFetch(url, request);
  undici ??= import("undici");
  // The caller times silences itself.
  const options = { method: "POST", ...request, headersTimeout: 0, bodyTimeout: 0 } as const;
  const { statusCode: status, headers, body } = await (await undici).request(url, options);
  if (status < 300 || status >= 400)
    return { status, body, headers: { get: (name) => headers[name]?.toString() ?? null } };
  // `fetch` knows the rules for following a redirect, and for keeping the key from another origin.
  void body.dump();
  return postWithFetch(url, request);
}

async function postWithFetch(url: URL, request: Post): Promise<Answer> {
  const { status, headers, body } = await fetch(url.href, { method: "POST", ...request });
  return { status, headers, body: Readable.from(body ?? [], { objectMode: false }) };
}

/** Test tools and tracers replace the global `fetch`. A request that they expect to catch must not slip past them. */
function isNodesOwn(candidate: typeof fetch): boolean {
  return Function.prototype.toString.call(candidate).includes("internal/deps/undici");
}
