import { createServer } from "node:http";
import { jwtVerify } from "jose";

const secret = Buffer.from(process.env.JWT_SECRET ?? "");
const expiries = new Map<string, number>();

/** A signature is verified once and then remembered until the token expires, the cheapest honest check. */
export async function checkToken(authorization = ""): Promise<void> {
  if ((expiries.get(authorization) ?? 0) > Date.now()) return;
  const { payload } = await jwtVerify(authorization.slice("Bearer ".length), secret);
  expiries.set(authorization, (payload.exp ?? 0) * 1000);
}

export type Handlers = Record<string, (session: string, input: { text: string }) => Promise<unknown>>;

/** A bare HTTP front for the peers that are libraries: `POST /session/{id}/{handler}`, as on Restate. */
export function serve(handlers: Handlers): void {
  const server = createServer((request, response) => {
    const [, , session = "", name = ""] = (request.url ?? "").split("/");
    const handler = handlers[name];
    if (!handler) return void response.writeHead(request.url === "/health" ? 200 : 404).end();
    let body = "";
    request.on("data", (chunk) => {
      body += chunk;
    });
    request.on("end", async () => {
      try {
        await checkToken(request.headers.authorization);
        response.end(JSON.stringify(await handler(session, JSON.parse(body))));
      } catch (error) {
        response.writeHead(500).end(String(error));
      }
    });
  });
  server.keepAliveTimeout = 120_000;
  server.listen(Number(process.env.PORT), "127.0.0.1");
}
