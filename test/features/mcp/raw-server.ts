import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** What a server of the previous revision says, as text, so that a test decides every digit. ECHO is the request's text. */
export interface Canned {
  readonly tools: readonly unknown[];
  readonly result?: string;
}

/** It runs in the test and, from its source, in the program. */
function answer(request: string, { tools, result = '{"content":[]}' }: Canned): string | undefined {
  const { id, method } = JSON.parse(request);
  const hello = {
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "raw", version: "1" },
  };
  const body = {
    initialize: JSON.stringify(hello),
    "tools/list": JSON.stringify({ tools }),
    "tools/call": result.replace("ECHO", () => JSON.stringify(request)),
  }[method as string];
  const outcome = body ? `"result":${body}` : '"error":{"code":-32601,"message":"No such method"}';
  return id === undefined ? undefined : `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${outcome}}`;
}

export const WIRES = ["stdio", "json", "event stream"] as const;

/** The part of a server's config that says where it is. */
export async function rawServer(wire: (typeof WIRES)[number], canned: Canned) {
  if (wire === "stdio") {
    const program = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const said = (${answer})(line, ${JSON.stringify(canned)});
      if (said) console.log(said);
    });`;
    return { command: process.execPath, args: ["-e", program], listTimeout: "30s" } as const;
  }
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const said = answer(await text(request), canned);
    if (!said) return response.writeHead(202).end();
    if (wire === "json") return response.writeHead(200, { "content-type": "application/json" }).end(said);
    const event = `: hello\r\nevent: message\r\ndata: ${said.replace(",", ",\r\ndata: ")}\r\n\r\n`;
    response.writeHead(200, { "content-type": "text/event-stream" }).write(event.slice(0, 40));
    return response.end(event.slice(40));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`, listTimeout: "30s" } as const;
}
