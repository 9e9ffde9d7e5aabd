/** The official transports, with every message passed through `exact-json.ts` on its way in and out. */
import type { ChildProcess } from "node:child_process";
import { basename, isAbsolute } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import {
  type AuthProvider,
  type JSONRPCMessage,
  type OAuthClientProvider,
  ReadBuffer,
  StreamableHTTPClientTransport,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { baseOf, locate } from "../../store/app-folder.ts";
import type { McpEndpoint, McpProgram } from "./config.ts";
import { incoming, outgoing, outgoingHeader } from "./exact-json.ts";

/** Changes a server's message in place. `request` is the text of the HTTP request that it came in answer to. */
export type Mend = (message: unknown, request?: string) => void;

/** Room for the largest artifact in base64, and its message. */
const MAX_MESSAGE_CHARS = 32 * 1024 * 1024;

export function httpTransport(
  { url, headers }: McpEndpoint,
  authProvider: AuthProvider | OAuthClientProvider | undefined,
  mend: Mend,
): Transport {
  const exactFetch = async (to: string | URL, init: RequestInit = {}): Promise<Response> => {
    const request = typeof init.body === "string" ? outgoing(init.body) : undefined;
    const sent = [...new Headers(init.headers)].map(([name, value]): [string, string] => [name, outgoingHeader(value)]);
    const response = await fetch(to, { ...init, headers: sent, body: request ?? init.body });
    const type = response.headers.get("content-type") ?? "";
    const read = (text: string): string => incoming(text, (message) => mend(message, request));
    if (response.status !== 200 || !response.body) return response;
    if (/^text\/event-stream/i.test(type)) return new Response(mendedEvents(response.body, read), response);
    // The answers of an authorization server pass through here too, and are none of ours.
    const isMessage = /^application\/json/i.test(type) && request?.includes('"jsonrpc"');
    return isMessage ? new Response(read(await response.text()), response) : response;
  };
  return new StreamableHTTPClientTransport(new URL(url), { authProvider, requestInit: { headers }, fetch: exactFetch });
}

/** Joins each event's `data` lines and rewrites them. Its other lines go on as they are. */
function mendedEvents(body: NonNullable<Response["body"]>, read: (text: string) => string): ReadableStream<Uint8Array> {
  const lines = new Lines();
  let data: string[] = [];
  const rewrite = (line: string): string => {
    if (line.startsWith("data:")) data.push(line.slice("data:".length));
    if (line !== "") return line.startsWith("data:") ? "" : `${line}\n`;
    const joined = data.length > 0 ? `data: ${read(data.join("\n").trim()).replaceAll("\n", " ")}\n` : "";
    data = [];
    return `${joined}\n`;
  };
  return body.pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, stream) => stream.enqueue(Buffer.from(lines.add(chunk).map(rewrite).join(""))),
    }),
  );
}

/** Splits a stream of bytes into lines of bounded length. */
class Lines {
  readonly #decoder = new StringDecoder();
  #partial = "";

  add(chunk: Uint8Array): string[] {
    const pieces = this.#decoder.write(chunk).split("\n");
    pieces[0] = this.#partial + pieces[0];
    this.#partial = pieces.pop() ?? "";
    if (this.#partial.length > MAX_MESSAGE_CHARS) throw new Error("It sent a message of more than 32 MiB.");
    return pieces.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
  }
}

export function stdioTransport(config: McpProgram, mend: Mend, wrote: (stderrLine: string) => void): Transport {
  const { command, args = [], env } = config;
  const paths = basename(command) === command || isAbsolute(command) ? args : [command, ...args];
  const cwd = config.cwd === undefined ? baseOf(paths) : locate(config.cwd);
  const transport = new StdioClientTransport({ command, args: [...args], env, cwd, stderr: "pipe" });
  createInterface({ input: transport.stderr as Readable }).on("line", wrote);

  // This transport has no option for its wire, and a subclass would lose the client's safe way of probing for the
  // protocol's revision. So two of its internal fields are used. If they go, it fails here and does not round.
  if (!(Reflect.get(transport, "_readBuffer") instanceof ReadBuffer && "_process" in transport))
    throw new Error("This version of @modelcontextprotocol/client is not supported.");
  const buffer = new ReadBuffer({ maxBufferSize: 4 * MAX_MESSAGE_CHARS });
  const append = buffer.append.bind(buffer);
  const lines = new Lines();
  buffer.append = (chunk) => {
    for (const line of lines.add(typeof chunk === "string" ? Buffer.from(chunk) : chunk))
      append(Buffer.from(`${incoming(line, mend)}\n`));
  };
  const send = (message: JSONRPCMessage): Promise<void> =>
    new Promise((resolve, reject) => {
      const input = (Reflect.get(transport, "_process") as ChildProcess | undefined)?.stdin;
      if (input) input.write(outgoing(serializeMessage(message)), (error) => (error ? reject(error) : resolve()));
      else reject(new Error("The program is not running."));
    });
  return Object.assign(transport, { _readBuffer: buffer, send });
}
