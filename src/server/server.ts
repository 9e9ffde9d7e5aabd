import type { AddressInfo, Socket } from "node:net";
import type { FastifyInstance } from "fastify";
import type { Runtime } from "../runtime/runtime.ts";
import { buildApi } from "./api.ts";
import { isWeak, tokenSettings, WEAK_SECRET } from "./keys.ts";
import { packagePath } from "./package.ts";
import type { ServeOptions, Server } from "./serve-options.ts";
import { TokenAuthenticator } from "./tokens.ts";

const DEFAULT_PORT = 7700;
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
  const { server, streams } = await buildApi(runtime, {
    authenticator: servesApi ? new TokenAuthenticator(keys, runtime.logger) : undefined,
    files: servesApi ? (options.files ?? packagePath("dist/console")) : undefined,
    origins: options.origins ?? env.TROUPE_CORS_ORIGINS?.match(/[^\s,]+/g) ?? [],
    problems: options.problems,
  });
  const shutDown = closerOf(server);
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    streams.close();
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
