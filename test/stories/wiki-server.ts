import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const RESULTS = {
  initialize: {
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "wiki", version: "1" },
  },
  "tools/list": { tools: [{ name: "edit", inputSchema: { type: "object" } }] },
  "tools/call": { content: [{ type: "text", text: "Edited." }] },
};

let url: Promise<string> | undefined;

/** The address of an MCP server on loopback, which all stories share and which does not keep the process alive. */
export function wikiUrl(): Promise<string> {
  url ??= (async () => {
    const server = createServer(async (request, response) => {
      request.socket.unref();
      if (request.method !== "POST") return response.writeHead(405).end();
      const body = await request.toArray().catch(() => []);
      const { id, method } = JSON.parse(Buffer.concat(body).toString() || "{}");
      if (id === undefined) return response.writeHead(202).end();
      const answer = RESULTS[method]
        ? { result: RESULTS[method] }
        : { error: { code: -32601, message: "No such method" } };
      response
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`;
  })();
  return url;
}
