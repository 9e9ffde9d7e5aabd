import { once } from "node:events";
import { createServer } from "node:net";
import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Connection, succeed } from "../../bench/load/connection.ts";

const call = { method: "GET", path: "/", token: "t" };

/** A connection to a server that answers each request by calling `answer` with its socket. */
async function connectTo(answer) {
  const server = createServer({ noDelay: true }, (socket) => socket.on("data", () => answer(socket)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connection = new Connection(server.address().port);
  onTestFinished(() => {
    connection.close();
    server.close();
  });
  return connection;
}

test("the callers read the same body however an answer is framed and split", async () => {
  let pieces = [];
  const connection = await connectTo(async (socket) => {
    for (const piece of pieces) {
      socket.write(piece);
      await tick();
    }
  });
  const chunks = fc.array(fc.string({ unit: fc.constantFrom("a", "0", "\r\n", "\r\n\r\n"), minLength: 1 }));
  await fc.assert(
    fc.asyncProperty(chunks, fc.boolean(), fc.integer({ min: 1, max: 40 }), async (parts, chunked, size) => {
      const body = parts.join("");
      const framed = chunked
        ? `Transfer-Encoding: chunked\r\n\r\n${[...parts, ""].map((part) => `${part.length.toString(16)}\r\n${part}\r\n`).join("")}`
        : `Content-Length: ${body.length}\r\n\r\n${body}`;
      pieces = `HTTP/1.1 200 OK\r\n${framed}`.match(new RegExp(`.{1,${size}}`, "gs"));
      expect(await succeed(connection, call)).toBe(body);
    }),
    { seed: 1 },
  );
});

test("a refusal or a cut answer never counts as an operation", async () => {
  const answers = [
    "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf",
    "HTTP/1.1 429 No\r\ncontent-length: 4\r\n\r\nbusy",
  ];
  const connection = await connectTo((socket) => socket.end(answers.shift()));
  await expect(succeed(connection, call)).rejects.toThrow("closed");
  await expect(succeed(connection, call)).rejects.toThrow("answered 429: busy");
});
