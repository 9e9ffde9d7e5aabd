/** A small MCP server over stdio, with fictional team messages. It appends each post to a file. */
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const messages = [
  { channel: "general", from: "Sam", text: "The office is closed on Friday." },
  { channel: "incidents", from: "Noor", text: "Checkout was down for 12 minutes last night, and is fixed." },
  { channel: "random", from: "Kim", text: "Somebody left a cactus in the lift." },
  { channel: "releases", from: "Ola", text: "Version 4.2 ships today at 14:00." },
];
const text = (value) => ({ content: [{ type: "text", text: value }] });

serveStdio(() => {
  const server = new McpServer({ name: "team", version: "1.0.0" });
  server.registerTool("read_messages", { description: "Read the team's messages since yesterday." }, () =>
    text(JSON.stringify(messages)),
  );
  server.registerTool(
    "post",
    { description: "Post to the team's digest channel.", inputSchema: z.object({ text: z.string() }) },
    (post) => {
      appendFileSync(process.env.DIGEST_POSTS, `${JSON.stringify(post)}\n`);
      return text("Posted.");
    },
  );
  return server;
});
