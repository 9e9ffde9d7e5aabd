import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { z } from "zod";
import type { SessionRef } from "../machines/address.ts";
import type { Service } from "../machines/gateway.ts";
import { LIMITS } from "../machines/limits.ts";
import type { Caller } from "../machines/records.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { EventStream } from "./event-stream.ts";

export const SESSION_PATH = "/v1/agents/{agent}/sessions/{id}";

/** Leaves room for an event of the largest size whose sender escapes its text. */
export const BODY_BYTES = 2 * LIMITS.eventBytes;

/**
 * `public` asks for no token, and `token` for a valid one. `anyone` names the caller if they are signed in, and admits
 * them if not. A list admits those who hold one of its roles.
 */
export type Access = "public" | "anyone" | "token" | readonly string[];

type ParamNames<Path> = Path extends `${string}{${infer Name}}${infer Rest}` ? Name | ParamNames<Rest> : never;
type Parsed<Schema> = Schema extends z.ZodType
  ? z.output<Schema>
  : Schema extends "raw"
    ? Buffer
    : Schema extends "stream"
      ? Readable
      : undefined;
/** Stored data is read-only, and an interface has no index signature, but both are written as the same JSON. */
type Written<T> = unknown extends T
  ? unknown
  : T extends readonly (infer Member)[]
    ? readonly Written<Member>[]
    : T extends object
      ? { readonly [Key in keyof T as string extends Key ? never : Key]: Written<T[Key]> } & object
      : T;
type Answer<Shape> = Shape extends z.ZodType ? Written<z.output<Shape>> | Response | EventStream : unknown;
type BodyShape = z.ZodType | "raw" | "stream" | undefined;

/** What a handler is given. Everything in it has been checked against the route. */
export interface Call<Params = Readonly<Record<string, string>>, Query = unknown, Body = unknown, Who = Caller> {
  readonly runtime: Runtime;
  readonly caller: Who;
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
  readonly headers: IncomingHttpHeaders;
  /** The `Idempotency-Key` and `traceparent` headers, ready to be the options of `runtime.send`. */
  readonly sending: { readonly key?: string; readonly source?: string; readonly trace?: string };
  /** Where callers reach the API, with no slash at the end: `TROUPE_PUBLIC_URL`, or else what this request says. */
  readonly baseUrl: string;
  /** Inside another server, the handler's `basePath`. On a port of Troupe's own, undefined. */
  readonly mountedAt: string | undefined;
  /** The same request for a library that takes a standard one. Its signal aborts when the caller leaves. */
  request(): Request;
}

export interface RouteConfig<Path extends string, A, Query, Body, Shape> {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  /** As OpenAPI writes it: `/v1/agents/{agent}`. */
  readonly path: Path;
  readonly summary: string;
  readonly access: A;
  /** Values arrive as text, so numbers need `z.coerce`. */
  readonly query?: Query;
  /** A schema of JSON, `raw` for the bytes as they were sent, or `stream` for a handler that reads and bounds them. */
  readonly body?: Body;
  /** A CloudEvent may come in place of the body. It becomes `{ type, data, item }`, and its id the idempotency key. */
  readonly cloudEvents?: true;
  readonly maxBodyBytes?: number;
  /** It brings new work, which an overloaded node turns away before it reads the body. */
  readonly newWork?: true;
  /** For the API's description: the request headers that it reads, each with its meaning. */
  readonly headers?: Readonly<Record<string, string>>;
  /** The schema of a JSON answer, which the compiler holds `handle` to, or the media type of another. */
  readonly response?: Shape;
  /** The status of a JSON answer. The default is 200, and 204 says that there is none. */
  readonly status?: number;
  /** Returns JSON data, nothing (204), a standard `Response` or an `EventStream`. Refuses by throwing a `Problem`. */
  handle(
    call: Call<
      Readonly<Record<ParamNames<Path>, string>>,
      Parsed<Query>,
      Parsed<Body>,
      A extends "public" ? undefined : A extends "anyone" ? Caller | undefined : Caller
    >,
  ): Answer<NoInfer<Shape>> | Promise<Answer<NoInfer<Shape>>>;
}

export interface Route
  extends Omit<RouteConfig<string, Access, z.ZodObject | undefined, BodyShape, z.ZodType | string>, "handle"> {
  handle(call: Call<Readonly<Record<string, string>>, unknown, unknown, Caller | undefined>): unknown;
}

/**
 * Declares a route, for an extension's `routes`. Routing, validation, access checks and the API's description follow from it.
 *
 * @example
 * const greet = route({
 *   method: "GET",
 *   path: "/v1/greetings/{name}",
 *   summary: "Greet someone.",
 *   access: "token",
 *   handle: ({ params, caller }) => ({ text: `Hello ${params.name}, from ${caller.sub}.` }),
 * });
 */
export function route<
  const Path extends string,
  const A extends Access,
  Query extends z.ZodObject | undefined = undefined,
  Body extends BodyShape = undefined,
  Shape extends z.ZodType | string | undefined = undefined,
>(config: RouteConfig<Path, A, Query, Body, Shape>): Route {
  return config as Route;
}

/** Runs around each handler. `next` resolves with the HTTP status, and never rejects. */
export type AroundRequest = (
  request: { readonly method: string; readonly path: string; readonly headers: IncomingHttpHeaders },
  next: () => Promise<number>,
) => Promise<unknown>;

/** An extension provides it in `setUp`. `path` is the route's, with no names filled in. */
export const aroundRequestService: Service<AroundRequest> = { name: "aroundRequest" };

export function sessionOf({ agent, id }: { readonly agent: string; readonly id: string }): SessionRef {
  return { agent, session: id };
}

export const PARAMETER = /\{(\w+)\}/g;

/** A whole number in a query. */
export const count = z.coerce.number().int().min(0);
export const pageLimit = count.max(LIMITS.pageMax).optional().describe(`The default is ${LIMITS.pageDefault}.`);
/** The query of a paged list. */
export const listQuery = z.object({
  cursor: z.string().optional().describe("The `next` of the page before."),
  limit: pageLimit,
});
