import fc from "fast-check";
import { createClient } from "troupe-runtime/client";
import { expect, onTestFinished, test, vi } from "vitest";
import { pin, startApi, tokenFor } from "../server/api.ts";

function memoryStorage() {
  const items = new Map<string, string>();
  return {
    get length() {
      return items.size;
    },
    key: (position) => [...items.keys()][position] ?? null,
    getItem: (key) => items.get(key) ?? null,
    setItem: (key, value) => void items.set(key, value),
    removeItem: (key) => void items.delete(key),
  };
}

/** One browser profile. Each `open` is a page load, and `network` says what becomes of the changes that it sends. */
async function startBrowser() {
  const api = await startApi();
  const storage = memoryStorage();
  const network = { mode: "up" };
  async function lossyFetch(url, init) {
    const mode = init.method === "GET" ? "up" : network.mode;
    if (mode === "down") throw new TypeError("Failed to fetch");
    if (mode === "slow") await network.slowUntil;
    const response = await fetch(url, mode === "signedOut" ? { ...init, headers: {} } : init);
    if (mode === "losesAnswers") throw new TypeError("Failed to fetch");
    return mode === "proxyFails" ? new Response("Oops", { status: 500 }) : response;
  }
  async function open(sub = "gus", session = "b") {
    const client = createClient({ url: api.url, token: () => tokenFor("guest", { sub }), fetch: lossyFetch });
    const outbox = await client.openOutbox(storage);
    onTestFinished(() => outbox.close());
    return { outbox, board: client.session("board", session), states: () => outbox.unsent.map(({ state }) => state) };
  }
  async function stored(session = "b") {
    const { body } = await api.as("clerk").get(`/v1/agents/board/sessions/${session}`);
    return body.items?.map(({ view }) => view.text) ?? [];
  }
  return { open, network, stored, storage };
}

test.each(["down", "losesAnswers", "signedOut", "proxyFails"])(
  "what was sent while the network was %s is stored once after a reload, in order",
  async (mode) => {
    const { open, network, stored, storage } = await startBrowser();
    const first = await open();
    network.mode = mode;
    void first.board.send(pin("one"));
    await expect.poll(first.states).toEqual(["notSent"]);
    for (const text of ["one", "two", "two", "one"]) void first.board.send(pin(text));
    await expect.poll(first.states).toEqual(["notSent", "notSent", "notSent"]);
    first.outbox.close();

    network.mode = "up";
    const second = await open();
    await expect.poll(second.states).toEqual([]);
    expect(await stored()).toEqual(["one", "two", "one"]);
    expect(storage.length).toBe(0);
  },
);

test("a request does not overtake a slow one to the same session, and holds up no other session", async () => {
  const { open, network, stored } = await startBrowser();
  const [{ board, states }, other] = [await open(), await open("hana", "other")];
  let arrive: () => void;
  Object.assign(network, { mode: "slow", slowUntil: new Promise((resolve) => (arrive = resolve)) });
  const first = board.send(pin("one"));
  await stored();
  network.mode = "up";
  const second = board.send(pin("two"));
  await other.board.send(pin("three"));
  expect([states(), await stored()]).toEqual([["sending", "sending"], []]);
  arrive();
  await Promise.all([first, second]);
  expect(await stored()).toEqual(["one", "two"]);
});

test("a double click is one event, and the same words sent after the answer are another", async () => {
  const { open, stored } = await startBrowser();
  const { board } = await open();
  const [first, second] = await Promise.all([board.send(pin("yes")), board.send(pin("yes"))]);
  expect(second).toEqual(first);
  await board.send(pin("yes"));
  expect(await stored()).toEqual(["yes", "yes"]);
});

test("another person on the same browser neither sees nor sends what the first left", async () => {
  const { open, network, stored } = await startBrowser();
  const gus = await open();
  network.mode = "down";
  void gus.board.send(pin("private"));
  gus.outbox.drafts.set("message", "half a thought");
  await expect.poll(gus.states).toEqual(["notSent"]);
  gus.outbox.close();
  network.mode = "up";

  const hana = await open("hana");
  expect([hana.outbox.unsent, hana.outbox.drafts.get("message"), await stored()]).toEqual([[], undefined, []]);
  expect((await open()).outbox.drafts.get("message")).toBe("half a thought");
  await expect.poll(() => stored()).toEqual(["private"]);
});

test("a refusal goes to the caller, or after a reload stays until it is discarded", async () => {
  const { open, network } = await startBrowser();
  const first = await open();
  await expect(first.board.send({ type: "nonsense" })).rejects.toMatchObject({ status: 400 });
  expect(first.states()).toEqual([]);
  network.mode = "down";
  void first.board.send({ type: "nonsense" });
  await expect.poll(first.states).toEqual(["notSent"]);
  first.outbox.close();

  network.mode = "up";
  const { outbox, states } = await open();
  await expect.poll(states).toEqual(["refused"]);
  expect(outbox.unsent[0].error).toMatch(/nonsense/);
  outbox.discard(outbox.unsent[0].key);
  expect((await open()).states()).toEqual([]);
});

test("an old request waits for the person, and holds back no newer one", async () => {
  const { open, network, stored } = await startBrowser();
  const first = await open();
  network.mode = "down";
  void first.board.send(pin("old"));
  await expect.poll(first.states).toEqual(["notSent"]);
  first.outbox.close();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000 });
  onTestFinished(() => void vi.useRealTimers());

  network.mode = "up";
  const { outbox, board, states } = await open();
  await board.send(pin("new"));
  expect([states(), await stored()]).toEqual([["notSent"], ["new"]]);
  outbox.resend(outbox.unsent[0].key);
  await expect.poll(() => stored()).toEqual(["new", "old"]);
});

test("under any mix of faults, reloads and repeats, each text is stored exactly once", async () => {
  const { open, network, stored } = await startBrowser();
  const moves = fc.array(fc.constantFrom("send", "send", "repeat", "reload", "up", "down", "losesAnswers"), {
    minLength: 6,
  });
  let sessions = 0;
  const property = fc.asyncProperty(moves, async (story) => {
    const session = `s${sessions++}`;
    const texts = [];
    let page = await open("gus", session);
    for (const move of story) {
      const unanswered = page.outbox.unsent.toSorted((a, b) => a.at - b.at).at(-1);
      if (move === "send") void page.board.send(pin(texts[texts.push(`text ${texts.length}`) - 1]));
      else if (move === "repeat") void (unanswered && page.board.send(unanswered.body));
      else if (move === "reload") {
        page.outbox.close();
        page = await open("gus", session);
      } else network.mode = move;
      await stored(session);
    }
    network.mode = "up";
    await expect.poll(page.states).toEqual([]);
    page.outbox.close();
    expect(await stored(session)).toEqual(texts);
  });
  await fc.assert(property, { seed: 19, numRuns: 25 });
});
