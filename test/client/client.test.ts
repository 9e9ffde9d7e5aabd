import fc from "fast-check";
import { type ClientOptions, createClient } from "troupe-runtime/client";
import { expect, onTestFinished, test } from "vitest";
import { pin, say, startApi, tokenFor } from "../server/api.ts";

const clientAt = (url: string, role: string, more: Partial<ClientOptions> = {}) =>
  createClient({ url, token: () => tokenFor(role), ...more });

function watch(session) {
  const live = session.watch();
  onTestFinished(() => live.close());
  return live;
}

/** A network whose streams can be cut, and stay cut until it is mended. */
function network() {
  let line = new AbortController();
  return {
    fetch: (url, init) => {
      const own = new AbortController();
      for (const signal of [init.signal, line.signal]) signal.addEventListener("abort", () => own.abort());
      return fetch(url, { ...init, signal: line.signal.aborted ? line.signal : own.signal });
    },
    cut: () => line.abort(),
    mend() {
      if (line.signal.aborted) line = new AbortController();
    },
  };
}

test("an event whose answers are lost, cut short or refused for now is applied once", async () => {
  const { url } = await startApi();
  const faults = [
    () => Promise.reject(new TypeError("fetch failed")),
    () => new Response(new ReadableStream({ pull: (stream) => stream.error(new Error("reset")) })),
    ...[429, 502, 503, 504].map((status) => () => new Response("<html>", { status })),
  ];
  const lossy = async (...request) => {
    const response = await fetch(...request);
    return faults.shift()?.() ?? response;
  };
  const board = clientAt(url, "guest", { fetch: lossy }).session("board", "a/b é");
  await board.send(pin("once"));
  expect(faults).toEqual([]);
  expect((await board.view()).items).toHaveLength(1);
});

test("a refusal is thrown at once with its code, and an outage after the time for retries", async () => {
  const { url, server } = await startApi();
  let attempts = 0;
  const counting = (...request) => ++attempts && fetch(...request);
  const board = clientAt(`${url}/`, "guest", { fetch: counting, retryForMs: 100 }).session("board", "b");
  await expect(board.send({ type: "nothing" })).rejects.toMatchObject({
    name: "TroupeError",
    status: 400,
    code: "unknown_event",
  });
  expect(attempts).toBe(1);
  expect(await board.send(pin("a"), { key: "clé 鍵" })).toEqual(await board.send(pin("a"), { key: "clé 鍵" }));
  await server.close();
  await expect(board.view()).rejects.toMatchObject({ code: "network", status: 0 });
  await expect(board.send(pin("a"), { signal: AbortSignal.abort(new Error("Left.")) })).rejects.toThrow("Left.");
  expect(() => clientAt(url, "guest").session("board", "..")).toThrow(/cannot be/);
});

test("a watch begun before its session exists shows provisional text, and then the message in its place", async () => {
  let finish: (text: string) => void;
  const script = (_, { onToken }) => {
    onToken("One ");
    onToken("two ");
    return new Promise((resolve) => {
      finish = resolve;
    });
  };
  const session = clientAt((await startApi({ script })).url, "customer").session("refunds", "r");
  const live = watch(session);
  await live.until(({ status }) => status === "missing");
  await session.send(say("Count"));
  await live.until(({ texts }) => texts[0]?.text === "One two ");
  finish("One two three");
  const { texts, session: view } = await live.until((state) => state.session.state === "idle");
  expect([texts, view.items.map((item) => item.view.text)]).toEqual([[], ["Count", "One two three"]]);
});

test("whatever happens to the session and the network, the live state ends as a fresh view", async () => {
  const { url } = await startApi();
  let round = 0;
  const steps = fc.array(fc.constantFrom("pin", "pin", "hide", "cut", "mend"), { minLength: 4, maxLength: 20 });
  const property = fc.asyncProperty(steps, async (steps) => {
    const id = `b${round++}`;
    const [guest, clerk] = ["guest", "clerk"].map((role) => clientAt(url, role).session("board", id));
    const net = network();
    await guest.send(pin("first"));
    const live = watch(clientAt(url, "guest", { fetch: net.fetch }).session("board", id));
    await live.until(({ status }) => status === "live");
    for (const step of steps) {
      const shown = step === "hide" && (await guest.view()).items[0];
      if (shown) await clerk.send({ type: "hide", item: shown.id });
      else if (step in net) net[step]();
      else await guest.send(pin(step));
    }
    net.mend();
    const view = await guest.view();
    expect((await live.until(({ session }) => session.seq === view.seq)).session).toEqual(view);
    live.close();
  });
  await fc.assert(property, { seed: 7, numRuns: 15 });
});

test("a watch that resumes under other roles takes a new snapshot", async () => {
  const { url } = await startApi();
  await clientAt(url, "guest").session("board", "b").send(pin("text", "price"));
  let role = "clerk";
  const net = network();
  const live = watch(createClient({ url, token: () => tokenFor(role), fetch: net.fetch }).session("board", "b"));
  await live.until(({ session }) => session?.items[0].view.price);
  role = "guest";
  net.cut();
  net.mend();
  const { session } = await live.until((state) => state.session.roles[0] === "guest");
  expect(session.items[0].view).toEqual({ text: "text" });
});

test("a watch renews an expired token, and closes when it cannot", async () => {
  const { url } = await startApi();
  const board = clientAt(url, "guest").session("board", "b");
  await board.send(pin("a"));
  const brief = () => tokenFor("guest", { expiresIn: "2s" });
  const [renewing, fixed] = [brief, await brief()].map((token) =>
    watch(createClient({ url, token }).session("board", "b")),
  );
  const expired = renewing.until(({ error }) => error?.code === "unauthenticated");
  await expect(fixed.until(() => false)).rejects.toMatchObject({ code: "unauthenticated" });
  await expired;
  await board.send(pin("b"));
  expect((await renewing.until(({ session }) => session.items.length === 2)).status).toBe("live");
});

test("older items load page by page, in order", async () => {
  const { url } = await startApi();
  const board = clientAt(url, "clerk").session("board", "b");
  await board.start();
  await Promise.all(Array.from({ length: 330 }, () => board.send(pin("x"))));
  const live = watch(board);
  await live.until(({ session }) => session?.next);
  while (live.state.session.next) await Promise.all([live.loadOlder(), live.loadOlder()]);
  expect(live.state.session.items.map(({ id }) => id)).toEqual(Array.from({ length: 330 }, (_, at) => `i${at + 1}`));
});
