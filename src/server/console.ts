import send from "@fastify/send";
import type { FastifyReply, FastifyRequest } from "fastify";

/** The console shows what users and models wrote, so nothing but its own files may run or load in it. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data: blob:",
  "font-src 'self'",
  "connect-src 'self'",
  "worker-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

const HEADERS = {
  "content-security-policy": POLICY,
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
};

/** Sends a file of the console, and says whether there was one. */
export async function sendConsole(folder: string, request: FastifyRequest, reply: FastifyReply): Promise<boolean> {
  if (request.method !== "GET" && request.method !== "HEAD") return false;
  const [path = ""] = request.url.split("?");
  const file = await send(request.raw, path, { root: folder, dotfiles: "ignore" });
  if (file.type === "file") {
    await reply
      .code(file.statusCode)
      .headers({ ...file.headers, ...HEADERS })
      .send(file.stream);
  } else if (path === "/") {
    await reply.code(200).headers(HEADERS).send("Troupe is running. Its API is described at /openapi.json.\n");
  }
  return file.type === "file" || path === "/";
}
