/** Builds the HTTP server of a node, which `serve` then listens with and `createHandler` feeds requests to. */
import { type FastifyInstance, fastify } from "fastify";
import { OpenStreams } from "../http/event-stream.ts";
import { problemOf, refuseConnection, sendProblem } from "../http/problems.ts";
import { publicUrl } from "../http/public-url.ts";
import { BODY_BYTES } from "../http/route.ts";
import { Problem } from "../machines/problem.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Authenticator } from "./authenticator.ts";
import { sendConsole } from "./console.ts";
import { measure } from "./metrics.ts";
import { mount } from "./mount.ts";
import { withDescription } from "./openapi.ts";
import { Refusals } from "./refusals.ts";
import { resourceMetadataRoutes } from "./resource-metadata.ts";
import { probeRoutes } from "./routes/probes.ts";
import { routesOf } from "./table.ts";

/** How long a request may take to arrive. */
const ARRIVAL_MS = 300_000;
/** No route has this path. */
const NOWHERE = "/v1/";

export interface ApiOptions {
  /** Undefined on a node without the `api` role, which serves only its probes. */
  readonly authenticator: Authenticator | undefined;
  /** The folder of static files to serve at `/`. */
  readonly files: string | undefined;
  readonly origins: readonly string[];
  readonly problems: (() => readonly string[]) | undefined;
  /** Inside another server: the path that every request starts with. */
  readonly mountedAt?: string;
}

export async function buildApi(
  runtime: Runtime,
  options: ApiOptions,
): Promise<{ server: FastifyInstance; streams: OpenStreams }> {
  const { authenticator, origins, problems = () => [], mountedAt } = options;
  const isMounted = mountedAt !== undefined;
  // A mistake in the setting stops the start, and not the first link.
  publicUrl();
  const server = createServer(runtime, options);
  if (isMounted) refuseReadBodies(server);
  if (origins.length > 0) {
    await server.register(import("@fastify/cors"), {
      origin: [...origins],
      methods: ["GET", "POST", "PUT", "DELETE"],
      credentials: isMounted,
      exposedHeaders: "retry-after",
      maxAge: 600,
    });
  }
  const streams = new OpenStreams();
  const metrics = measure(runtime, streams);
  // A host's port is the public one, so there the metrics are not for everybody.
  const probes = probeRoutes(metrics, problems).map((probe) =>
    isMounted && probe.path === "/metrics" ? { ...probe, access: ["operator"] } : probe,
  );
  const services = { runtime, authenticator, streams, metrics, mountedAt, refusals: new Refusals() };
  const discovery = authenticator?.issuers ? resourceMetadataRoutes(authenticator.issuers) : [];
  const routes = authenticator ? withDescription([...routesOf(runtime), ...discovery, ...probes]) : probes;
  for (const row of routes) mount(server, row, services);
  return { server, streams };
}

function createServer(runtime: Runtime, { files, mountedAt }: ApiOptions): FastifyInstance {
  const noRoute = (): Problem =>
    new Problem(
      "not_found",
      mountedAt === undefined
        ? "This node has no such route. One with the api role lists its own at /openapi.json."
        : `There is no such route below the handler's \`basePath\`. ${mountedAt}/openapi.json lists those there are.`,
    );
  const server = fastify({
    bodyLimit: BODY_BYTES,
    requestTimeout: ARRIVAL_MS,
    return503OnClosing: false,
    // Names are checked where they are used, with a clearer refusal than the router's.
    routerOptions: { maxParamLength: Number.MAX_SAFE_INTEGER },
    clientErrorHandler: refuseConnection,
    frameworkErrors: (error, _, reply) => sendProblem(reply, problemOf(error) ?? noRoute()),
    rewriteUrl: mountedAt ? ({ url = "" }) => below(mountedAt, url) : undefined,
  });
  server.decorateRequest("signedIn", undefined);
  // A route says how its body is read. The declared type adds nothing, and `curl -d` declares a wrong one.
  server.removeAllContentTypeParsers();
  for (const type of ["application/json", "*"]) {
    server.addContentTypeParser(type, { parseAs: "buffer" }, (_, bytes, done) => done(null, bytes));
  }
  server.setErrorHandler((error, _, reply) => {
    const problem = problemOf(error, BODY_BYTES);
    if (!problem) runtime.logger.error({ err: error }, "A request failed");
    sendProblem(reply, problem ?? new Problem("internal", "Something went wrong."));
  });
  server.setNotFoundHandler(async (request, reply) => {
    if (!files || request.url.startsWith("/v1/")) throw noRoute();
    // The console's links are relative, so it needs a last segment. Next.js would take a bare slash off again.
    if (request.originalUrl.split("?")[0] === mountedAt) return reply.redirect(`${mountedAt}/index.html`);
    if (!(await sendConsole(files, request, reply))) throw noRoute();
    return reply;
  });
  return server;
}

function below(basePath: string, url: string): string {
  const rest = url.startsWith(basePath) ? url.slice(basePath.length) : undefined;
  if (rest === "" || rest?.startsWith("?")) return `/${rest}`;
  return rest?.startsWith("/") ? rest : NOWHERE;
}

/** Waiting for a body that the host has already read would hang the request. */
function refuseReadBodies(server: FastifyInstance): void {
  server.addHook("onRequest", ({ raw }, _, done) =>
    done(
      raw.readableDidRead
        ? new Problem("internal", "The host has already read this request's body. Mount Troupe before any body parser.")
        : undefined,
    ),
  );
}
