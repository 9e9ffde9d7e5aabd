import { hash } from "node:crypto";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { writeOf } from "../support/cluster-ports.ts";

export function storeSuite(open) {
  async function setUp() {
    const { store, ownership } = await open();
    const commit = (...writes) => store.commit(writes.map((write) => writeOf(ownership, write)));
    const load = async (key = "session", shard = 0, only = undefined) => {
      const { position, records } = await store.load({ key, shard }, only);
      return { position, ...Object.fromEntries(records) };
    };
    const shards = Array.from({ length: ownership.shards }, (_, shard) => shard);
    return { store, ownership, commit, load, shards };
  }
  const slot = { key: "session", shard: 0 };

  describe("the store", () => {
    test("knows nothing of a session that was never written", async () => {
      const { store, commit, load } = await setUp();
      expect(await load()).toEqual({ position: 0 });
      expect(await store.read(slot, ["a"])).toEqual([undefined]);
      expect(await store.read(slot, [])).toEqual([]);
      expect(await commit()).toEqual([]);
      expect(await store.due([], 1, 10)).toEqual([]);
    });

    test("changes only the records that a write names", async () => {
      const { store, commit, load } = await setUp();
      await commit({ hot: { a: "1", b: "2", c: "" }, cold: { x: "old" } });
      expect(await commit({ position: 1, hot: { a: "3", b: null }, cold: { y: "new" } })).toEqual(["stored"]);
      expect(await load()).toEqual({ position: 2, a: "3", c: "" });
      expect(await load("session", 0, ["a", "b"])).toEqual({ position: 2, a: "3" });
      expect(await store.read(slot, ["y", "a", "x"])).toEqual(["new", undefined, "old"]);
    });

    test("gives each session of a commit its own verdict, and a refused write leaves nothing", async () => {
      const { store, commit, load, shards } = await setUp();
      const all = (key) => ({ key, cold: { x: "1" }, index: { [key]: "1" }, wakeAt: 5 });
      const verdicts = await commit(
        { ...all("a"), shard: shards.at(-1) },
        { ...all("b"), fence: "another" },
        { ...all("c"), position: 7 },
        all("d"),
      );
      expect(verdicts).toEqual(["stored", "fenced", "conflict", "stored"]);
      expect([await load("b"), await load("c")]).toEqual([{ position: 0 }, { position: 0 }]);
      expect(await store.read({ key: "c", shard: 0 }, ["x"])).toEqual([undefined]);
      expect((await store.scan("", undefined, 10)).map(([key]) => key)).toEqual(["a", "d"]);
      expect((await store.due(shards, 5, 10)).sort()).toEqual(["a", "d"]);
    });

    test("lets one of two writes at the same position through", async () => {
      const { commit, load } = await setUp();
      const verdicts = await Promise.all([commit({ hot: { by: "first" } }), commit({ hot: { by: "second" } })]);
      expect(verdicts.flat()).toEqual(["stored", "conflict"]);
      expect(await load()).toEqual({ position: 1, by: "first" });
    });

    test("returns any text as it was written", async () => {
      const { store, commit, load } = await setUp();
      const text = `"'\\ \t\r\n*3\r\n$1 %s é 漢 🎭 {a}`.repeat(50_000);
      await commit({
        key: "a/%2F:*?[]'\"",
        hot: { [`name ${text.slice(0, 40)}`]: text },
        index: { "k'%_*": "a\tb\né" },
      });
      expect(Object.values(await load("a/%2F:*?[]'\""))).toEqual([1, text]);
      expect(await store.scan("k'%_", undefined, 5)).toEqual([["k'%_*", "a\tb\né"]]);
      expect(await store.scan("k'__", undefined, 5)).toEqual([]);
    });

    test("takes keys and names that are longer than an index holds, and keeps their order", async () => {
      const { store, commit, load } = await setUp();
      const long = Array.from({ length: 300 }, (_, n) => hash("sha1", `${n}`, "base64url")).join("");
      const keys = [long.slice(0, 800), ...[..."abcdefgh"].map((last) => long + last), "~"];
      const index = Object.fromEntries(keys.map((key) => [key, key.slice(-1)]));
      expect(await commit({ key: long, cold: { [long]: "1" }, index, wakeAt: 1 }, { key: `${long}2` })).toEqual([
        "stored",
        "stored",
      ]);
      expect(await load(long)).toEqual({ position: 1, head: "{}" });
      expect(await store.read({ key: long, shard: 0 }, [long, `${long}2`, "a\0b"])).toEqual([
        "1",
        undefined,
        undefined,
      ]);
      expect(await store.due([0], 1, 5)).toEqual([long]);
      await commit({ key: long, position: 1, index: { [`${long}d`]: null } });
      const values = async (...range) => (await store.scan(...range)).map(([, value]) => value).join("");
      expect(await values(long, `${long}a`, 4)).toBe("bcef");
      expect((await store.scan("", undefined, 20)).map(([key]) => key)).toEqual(keys.toSpliced(4, 1));
    });

    test("writes ten thousand records of one session at once", async () => {
      const { store, commit } = await setUp();
      const records = (value) => Object.fromEntries(Array.from({ length: 10_000 }, (_, n) => [`r${n}`, value]));
      expect(await commit({ hot: { head: "{}", ...records("h") }, cold: records("c") })).toEqual(["stored"]);
      expect((await store.load(slot)).records.size).toBe(10_001);
      expect(await store.read(slot, Object.keys(records("")))).toEqual(Object.values(records("c")));
      await commit({ position: 1, hot: records(null) });
      expect((await store.load(slot)).records.size).toBe(1);
    });

    test("keeps apart the large and small commits of one tick", async () => {
      const { commit, load } = await setUp();
      const texts = [40, 700_000, 300, 70_000, 1_500_000, 5].map((length, n) => `é${n}`.repeat(length));
      await Promise.all(texts.map((text, n) => commit({ key: `s${n}`, shard: n, hot: { text } })));
      for (const [n, text] of texts.entries()) expect((await load(`s${n}`, n)).text === text).toBe(true);
    });

    test("keeps a wake-up until a write moves or clears it", async () => {
      const { store, commit } = await setUp();
      await commit({ key: "late", wakeAt: 1_900_000_000_300 }, { key: "early", wakeAt: 0 }, { key: "never" });
      await commit({ key: "late", position: 1 });
      expect(await store.due([0], 1_900_000_000_299, 10)).toEqual(["early"]);
      expect(await store.due([0], 1_900_000_000_300, 10)).toEqual(["early", "late"]);
      expect(await store.due([0], 1_900_000_000_300, 1)).toEqual(["early"]);
      expect(await store.due([0], 1_900_000_000_300, 1, 0)).toEqual(["late"]);
      await commit({ key: "early", position: 1, wakeAt: null }, { key: "late", position: 2, wakeAt: 7 });
      expect(await store.due([0], 7, 10)).toEqual(["late"]);
    });

    test("fills the limit of due sessions from one crowded shard", async () => {
      const { store, commit, shards } = await setUp();
      await commit(...Array.from({ length: 100 }, (_, n) => ({ key: `s${n}`, wakeAt: n })));
      expect(await store.due(shards, 1000, 80)).toEqual(Array.from({ length: 80 }, (_, n) => `s${n}`));
    });

    test("erases a session, or replaces it with what the erasing write holds", async () => {
      const { store, commit, load } = await setUp();
      const full = { hot: { a: "1" }, cold: { x: "1" }, wakeAt: 1 };
      await commit({ ...full, key: "gone", index: { k: "v" } }, full);
      await commit(
        { key: "gone", position: 1, erase: true, hot: {}, index: { k: null }, wakeAt: 2 },
        { position: 1, erase: true, hot: { tombstone: "1" } },
      );
      expect([await load("gone"), await load()]).toEqual([{ position: 0 }, { position: 2, tombstone: "1" }]);
      expect(await store.read(slot, ["x"])).toEqual([undefined]);
      expect([await store.due([0], 9, 9), await store.scan("", undefined, 9)]).toEqual([[], []]);
    });

    test("pages through the index of all shards in key order", async () => {
      const { store, commit, shards } = await setUp();
      const key = fc.string({ unit: fc.constantFrom(..."ab !~"), minLength: 1, maxLength: 5 });
      const changes = fc.array(fc.tuple(key, fc.option(fc.string())), { maxLength: 150, size: "max" });
      const model = new Map();
      let session = 0;
      const property = fc.asyncProperty(
        changes,
        key,
        fc.integer({ min: 1, max: 60 }),
        async (entries, start, limit) => {
          // Most keys go to one shard, which then holds more than its share of a page.
          const shardOf = (name) => (name.length > 3 ? 0 : name.charCodeAt(name.length - 1) % shards.length);
          const latest = [...new Map(entries)];
          await commit(...latest.map(([k, v]) => ({ key: `s${session++}`, shard: shardOf(k), index: { [k]: v } })));
          for (const [k, v] of latest) model.set(k, v);
          const prefix = start.slice(0, 1);
          const rows = [];
          for (let page = await store.scan(prefix, undefined, limit); page.length > 0; ) {
            rows.push(...page);
            page = page.length < limit ? [] : await store.scan(prefix, page.at(-1)[0], limit);
          }
          const expected = [...model].filter(([k, v]) => v !== null && k.startsWith(prefix));
          expect(rows).toEqual(expected.sort(([a], [b]) => (a < b ? -1 : 1)));
        },
      );
      await fc.assert(property, { seed: 7, numRuns: 15 });
    });
  });
}
