import type { AddressInfo, Socket } from "node:net";
import { type FastifyInstance, fastify } from "fastify";
import { Outlets } from "../http/event-stream.ts";
import { problemOf, refuseConnection, sendProblem } from "../http/problems.ts";
import { BODY_BYTES, type Route, route } from "../http/route.ts";
import { Problem } from "../machines/problem.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { sendConsole } from "./console.ts";
import { isWeak, tokenSettings, WEAK_SECRET } from "./keys.ts";
import { measure } from "./metrics.ts";
import { mount } from "./mount.ts";
import { describeApi } from "./openapi.ts";
import { packagePath } from "./package.ts";
import { Refusals } from "./refusals.ts";
import { probeRoutes } from "./routes/probes.ts";
import type { ServeOptions, Server } from "./serve.ts";
import { routesOf } from "./table.ts";
import { TokenAuthenticator } from "./tokens.ts";

const DEFAULT_PORT = 7700;
/** How long a request may take to arrive. */
const ARRIVAL_MS = 300_000;
/** How long requests in flight may take once the server closes. */
const GRACE_MS = 5_000;
const SWEEP_MS = 50;

const LOOPBACK = /^(localhost|::1|127(\.\d+){3})$/;

export async function listen(runtime: Runtime, options: ServeOptions): Promise<Server> {
  const { env } = process;
  const { host = env.TROUPE_HOST?.trim() || "127.0.0.1", port = portOf(env.TROUPE_PORT) } = options;
  const servesApi = runtime.roles.includes("api");
  const keys = options.tokens ?? tokenSettings();
  if (servesApi && keys.secret && isWeak(keys.secret) && !LOOPBACK.test(host)) {
    throw new Error(`${WEAK_SECRET} A shorter one is accepted only on a loopback address.`);
  }
  const authenticator = servesApi ? new TokenAuthenticator(keys, runtime.logger) : undefined;
  const server = createServer(runtime, servesApi ? (options.files ?? packagePath("dist/console")) : undefined);
  const origins = options.origins ?? env.TROUPE_CORS_ORIGINS?.match(/[^\s,]+/g) ?? [];
  if (origins.length > 0) {
    const methods = ["GET", "POST", "PUT", "DELETE"];
    await server.register(import("@fastify/cors"), {
      origin: [...origins],
      methods,
      exposedHeaders: "retry-after",
      maxAge: 600,
    });
  }

  const outlets = new Outlets();
  const metrics = measure(runtime, outlets);
  const probes = probeRoutes(metrics, options.problems ?? (() => []));
  const station = { runtime, authenticator, outlets, metrics, refusals: new Refusals() };
  for (const row of servesApi ? withDescription([...routesOf(runtime), ...probes]) : probes)
    mount(server, row, station);

  const shutDown = closerOf(server);
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    outlets.close();
    closing ??= shutDown();
    return closing;
  };
  try {
    await server.listen({ host, port, backlog: 4096 });
  } catch (error) {
    await close();
    if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    throw new Error(`Port ${port} on ${host} is in use. Stop what is using it, or set TROUPE_PORT to another.`);
  }
  return { url: urlOf(server.server.address() as AddressInfo), close };
}

function createServer(runtime: Runtime, files: string | undefined): FastifyInstance {
  const server = fastify({
    bodyLimit: BODY_BYTES,
    requestTimeout: ARRIVAL_MS,
    return503OnClosing: false,
    // Names are checked where they are used, with a clearer refusal than the router's.
    routerOptions: { maxParamLength: Number.MAX_SAFE_INTEGER },
    clientErrorHandler: refuseConnection,
    frameworkErrors: (error, _, reply) => sendProblem(reply as never, problemOf(error) ?? noRoute()),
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
    if (!files || request.url.startsWith("/v1/") || !(await sendConsole(files, request, reply))) throw noRoute();
    return reply;
  });
  return server;
}

function noRoute(): Problem {
  return new Problem("not_found", "This node has no such route. One with the api role lists its own at /openapi.json.");
}

function withDescription(routes: readonly Route[]): Route[] {
  let description: object | undefined;
  const describing = route({
    method: "GET",
    path: "/openapi.json",
    summary: "Describe this API.",
    access: "public",
    handle() {
      description ??= describeApi([...routes, describing]);
      return description;
    },
  });
  return [...routes, describing];
}

/** Node would wait for a connection that was opened in advance and never used, or that was busy when it began to close. */
function closerOf(server: FastifyInstance): () => Promise<void> {
  const sockets = new Set<Socket>();
  server.server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  return async () => {
    const sweep = setInterval(() => {
      server.server.closeIdleConnections();
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    }, SWEEP_MS);
    const cut = setTimeout(() => server.server.closeAllConnections(), GRACE_MS);
    await server.close();
    clearInterval(sweep);
    clearTimeout(cut);
  };
}

function portOf(setting = ""): number {
  const port = Number(setting.trim() || DEFAULT_PORT);
  if (Number.isInteger(port) && port >= 0 && port <= 65_535) return port;
  throw new Error(`TROUPE_PORT is "${setting}". It must be a whole number from 0 to 65535.`);
}

function urlOf({ address, family, port }: AddressInfo): string {
  if (address === "0.0.0.0" || address === "::") return `http://127.0.0.1:${port}`;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}
