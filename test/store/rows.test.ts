import fc from "fast-check";
import { expect, test } from "vitest";
import { EFFECT_ROW, ENTRY_ROW, HEAD_ROW, ITEM_ROW, withFirst } from "../../src/store/rows.ts";

/** The order of the storage format. A list here may grow at its end, and change in no other way. */
const ITEM = "id kind value seq at data open changed was by run turn invokes index timers topics history version";
const HEAD = "root seq version items serial run turn lastFact trace kindVersions runAt attributes";
const EFFECT = `id item kind name mode version seq changed attempt input run turn streams gated started queue background
  reconciles failures losses notBefore cancelled unknown kindVersions held reference`;
const ENTRY = "items seq at event key run turn effect effects ended log reply origin sends raised trace error";
const EVENT = "type data item sender topic written";

const recordOf = (names, special = {}) =>
  fc.record(
    Object.fromEntries(names.split(/\s+/).map((name) => [name, special[name] ?? fc.jsonValue({ maxDepth: 2 })])),
    {
      requiredKeys: [],
    },
  );
const asStored = (value) => JSON.parse(JSON.stringify(value));

test("every field keeps its place in a row", () => {
  const namesIn = (layout) => Object.keys(layout.decode([2 ** 30 - 1, ...Array(30).fill([])]));
  const orders = [ITEM, HEAD, EFFECT, ENTRY].map((names) => names.split(/\s+/));
  expect([ITEM_ROW, HEAD_ROW, EFFECT_ROW, ENTRY_ROW].map(namesIn)).toEqual(orders);
  const event = { topic: "t", sender: "s", item: "i", data: "d", type: "e" };
  expect(ENTRY_ROW.encode({ event, effects: [{ mode: "m", name: "n", item: "i", id: "e" }] })).toEqual([
    0b1_0000_1000,
    [0b11111, "e", "d", "i", "s", "t"],
    [[0b1111, "e", "i", "n", "m"]],
  ]);
});

test("a record comes back from its row, whichever fields it has and whatever they hold", () => {
  const entries = recordOf(ENTRY, {
    items: fc.array(recordOf(ITEM), { maxLength: 3 }),
    event: recordOf(EVENT),
    effects: fc.array(recordOf("id item name mode"), { maxLength: 2 }),
  });
  fc.assert(
    fc.property(entries, recordOf(EFFECT), fc.constantFrom(...ENTRY.split(" ")), (entry, effect, field) => {
      expect(EFFECT_ROW.decode(asStored(EFFECT_ROW.encode(effect)))).toEqual(asStored(effect));
      const rest = JSON.stringify(ENTRY_ROW.encode(entry));
      const items = JSON.stringify(entry.items?.map((item) => ITEM_ROW.encode(item)));
      const row = JSON.parse(entry.items ? withFirst(rest, items) : rest);
      expect(ENTRY_ROW.decode(row)).toEqual(asStored(entry));
      expect(ENTRY_ROW.decode(ENTRY_ROW.narrow(row, field))).toEqual(asStored({ [field]: entry[field] }));
    }),
    { seed: 1, numRuns: 300 },
  );
});
