import { createServer, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { checkToken } from "./front.ts";

export const INSTRUCTIONS = "Look it up, then answer.";

/** A bare HTTP front for the peers of `chat`: `POST /session/{id}` with a message. `reply` streams and ends the response. */
export function serveChat(reply: (session: string, text: string, response: ServerResponse) => Promise<void>): void {
  const server = createServer(async (request, response) => {
    if (request.method === "GET") return void response.end();
    try {
      await checkToken(request.headers.authorization);
      const { text } = (await json(request)) as { text: string };
      await reply(request.url?.split("/")[2] ?? "", text, response);
    } catch (error) {
      console.error(error);
      response.destroy();
    }
  });
  server.keepAliveTimeout = 120_000;
  server.listen({ port: Number(process.env.PORT), host: "127.0.0.1", backlog: 4096 });
}
