import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import type { ModelRequest } from "troupe-runtime";
import { type ScriptedModel, scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";

export function folderOf(files: Record<string, string | Uint8Array>): string {
  const folder = mkdtempSync(join(tmpdir(), "troupe-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

export const skillText = (name: string, body = "Do it well."): string =>
  `---\nname: ${name}\ndescription: About ${name}.\n---\n${body}\n`;

/** Calls the tool that a message names, as in `call echo {"text":"hi"}`, and then repeats its result. */
export function obedient(options: Parameters<typeof scriptedModel>[1] = {}): ScriptedModel {
  return scriptedModel(({ messages }) => {
    const last = messages.at(-1);
    const [, name, input] = (last?.role === "user" && /">call (\S+) ?(.*)<\/message>/s.exec(last.text)) || [];
    return name ? { calls: [{ name, arguments: input || "{}" }] } : `Heard: ${last?.text.slice(0, 200)}`;
  }, options);
}

export const lastRequest = (model: ScriptedModel): ModelRequest => model.requests.at(-1) as ModelRequest;
export const lastText = (model: ScriptedModel): string => lastRequest(model).messages.at(-1)?.text ?? "";
export const toolNames = (model: ScriptedModel): string[] => lastRequest(model).tools.map(({ name }) => name);

export interface TestServer {
  readonly url: string;
  /** The headers of every request so far. */
  readonly seen: Headers[];
  /** Set it to answer in the server's place. */
  intercept?(request: Request): Response | Promise<Response> | undefined;
  dropConnections(): void;
}

/** An MCP server of the current revision over HTTP, on loopback. */
export async function mcpServer(define: (server: McpServer, request: Request) => void): Promise<TestServer> {
  const handler = createMcpHandler(({ requestInfo }) => {
    const server = new McpServer({ name: "test", version: "1" });
    define(server, requestInfo as Request);
    return server;
  });
  const http = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const body = method === "POST" ? new Uint8Array(await buffer(incoming)) : undefined;
    const request = new Request(made.url, { method, headers: headers as HeadersInit, body });
    made.seen.push(request.headers);
    const response = await (made.intercept?.(request) ?? handler.fetch(request));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    if (response.body) Readable.fromWeb(response.body as never).pipe(outgoing);
    else outgoing.end();
  });
  await new Promise<void>((resolve) => http.listen(0, "127.0.0.1", resolve));
  const made: TestServer = {
    url: `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`,
    seen: [],
    dropConnections: () => http.closeAllConnections(),
  };
  onTestFinished(() => void http.close().closeAllConnections());
  return made;
}

export const said = (text: string) => ({ content: [{ type: "text" as const, text }] });
