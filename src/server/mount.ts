import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from "fastify";
import { EventStream, type OpenStreams } from "../http/event-stream.ts";
import { problemOf, sendProblem } from "../http/problems.ts";
import { aroundRequestService, BODY_BYTES, PARAMETER, type Route } from "../http/route.ts";
import { holdsAny } from "../machines/access.ts";
import { writeJson } from "../machines/json.ts";
import { Problem } from "../machines/problem.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Authenticator, SignedIn } from "./authenticator.ts";
import { baseUrlOf } from "./base-url.ts";
import type { Metrics } from "./metrics.ts";
import type { Refusals } from "./refusals.ts";
import { CheckedCall } from "./request.ts";
import { MCP_PATH, mcpChallenge } from "./resource-metadata.ts";

declare module "fastify" {
  interface FastifyRequest {
    signedIn: SignedIn | undefined;
  }
}

export interface RouteServices {
  readonly runtime: Runtime;
  /** A node without the `api` role has no key, and only public routes. */
  readonly authenticator: Authenticator | undefined;
  readonly streams: OpenStreams;
  readonly metrics: Metrics;
  readonly refusals: Refusals;
  /** Inside another server: the path that every request starts with. */
  readonly mountedAt: string | undefined;
}

const isSignedOut = (error: Error): boolean => error instanceof Problem && error.code === "unauthenticated";

/** Serves one route: the token and the role before the body is read, then the schemas, then the handler. */
export function mount(server: FastifyInstance, route: Route, services: RouteServices): void {
  const { runtime, authenticator, streams, metrics, refusals } = services;
  const { method, path, access, status = 200, maxBodyBytes = BODY_BYTES } = route;
  const around = runtime.use(aroundRequestService);
  const meter = metrics.route(method, path);

  const refuse = (error: unknown, reply: FastifyReply): void => {
    const known = problemOf(error, maxBodyBytes);
    if (!known || known.status === 500) runtime.logger.error({ err: error, method, path }, "A request failed");
    if (reply.sent) return;
    const problem = known ?? new Problem("internal", "Something went wrong. The node's log has the cause.");
    meter(problem.status);
    sendProblem(reply, problem);
  };

  const admit = (
    request: FastifyRequest,
    reply: FastifyReply,
    signedIn: SignedIn,
    done: (error?: Error) => void,
  ): void => {
    request.signedIn = signedIn;
    if (typeof access !== "string" && !holdsAny(signedIn.caller, access)) {
      done(new Problem("forbidden", `This needs the role ${access.join(" or ")}.`));
    } else if (!route.newWork || reply.raw.destroyed) {
      done();
    } else {
      const leave = runtime.admission.admit(signedIn.caller, (overload) =>
        overload ? refusals.add(() => refuse(overload, reply)) : done(),
      );
      reply.raw.once("close", leave);
    }
  };

  const answer = async (request: FastifyRequest, reply: FastifyReply): Promise<number> => {
    const startedMs = performance.now();
    const { signedIn } = request;
    try {
      const result = await route.handle(new CheckedCall(services, signedIn?.caller, route, request, reply));
      if (result instanceof EventStream) {
        await streams.serve(result, reply, signedIn && { atMs: signedIn.expiresAtMs, problem: signedIn.expired });
      } else if (result === undefined) {
        reply.code(204).send();
      } else if (result instanceof Response) {
        for (const name of result.headers.keys()) reply.removeHeader(name);
        reply.code(result.status).send(result);
      } else {
        reply.code(status).type("application/json; charset=utf-8").send(writeJson(result));
      }
      meter(reply.statusCode, performance.now() - startedMs);
    } catch (error) {
      refuse(error, reply);
    }
    return reply.statusCode;
  };

  const options: RouteOptions = {
    method,
    url: path.replace(PARAMETER, ":$1"),
    bodyLimit: maxBodyBytes,
    exposeHeadRoute: route.response !== "text/event-stream",
    onRequest(request, reply, done) {
      if (method === "GET") reply.header("cache-control", "no-store").header("x-content-type-options", "nosniff");
      if (access === "public") return done();
      if (!authenticator) return done(new Problem("unauthenticated", "This node checks no tokens."));
      const known = authenticator.cached(request.raw);
      if (known) admit(request, reply, known, done);
      else
        authenticator.verify(request.raw).then(
          (signedIn) => admit(request, reply, signedIn, done),
          (error: Error) => done(access === "anyone" && isSignedOut(error) ? undefined : error),
        );
    },
    handler(request, reply) {
      if (around) void around({ method, path, headers: request.raw.headers }, () => answer(request, reply));
      else void answer(request, reply);
    },
    errorHandler(error, request, reply) {
      const { agent } = request.params as { agent?: string };
      if (path === MCP_PATH && authenticator?.issuers && isSignedOut(error) && /^[\w-]+$/.test(agent ?? ""))
        reply.header("www-authenticate", mcpChallenge(baseUrlOf(request.raw, ""), String(agent)));
      refuse(error, reply);
    },
  };
  if (route.body !== "stream") return void server.route(options);
  server.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    scope.route(options);
  });
}
