import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { toMs } from "../../src/machines/duration.ts";
import { jsonForm, readJson, writeExactJson, writeJson } from "../../src/machines/json.ts";
import { checkSchema, jsonSchemaOf, parseValue } from "../../src/machines/schemas.ts";
import { sameValue, seal, sealResult } from "../../src/machines/seal.ts";
import { copyOf, fromWire, toWire } from "../../src/machines/wire.ts";
import { pack, unpack } from "../../src/store/packing.ts";

const SEEDED = { seed: 13, numRuns: 400 };

/** Text that looks like a tag or a reference, and text long enough to be stored by its hash. */
const text = fc.oneof(
  fc.string({ unit: "binary", maxLength: 6 }),
  fc.constantFrom("\u0001D", "\u0001M", "\u0001tagged", "\u0001babc", "__proto__", "x".repeat(600), "half \ud83d"),
);
const { storable } = fc.letrec((part) => ({
  storable: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(text, fc.double(), fc.bigInt(), fc.date(), fc.constantFrom(null, undefined, true)),
    fc.oneof(
      fc.uint8Array({ maxLength: 900, size: "max" }),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    fc.array(part("storable"), { maxLength: 5 }),
    fc.dictionary(text, part("storable"), { maxKeys: 4 }),
    fc.array(part("storable"), { maxLength: 4 }).map((members) => new Set(members)),
    fc.array(fc.tuple(part("storable"), part("storable")), { maxLength: 4 }).map((pairs) => new Map(pairs)),
  ),
}));

describe("a sealed value", () => {
  test("comes back from the store as it went in", async () => {
    const property = fc.asyncProperty(storable, async (value) => {
      const record = seal({ value });
      const large = new Map();
      const stored = pack(record, (name, kept) => large.set(name, kept));
      const [read] = await unpack([stored], async (names) => names.map((name) => large.get(name)));
      expect(seal(read)).toStrictEqual(record);
    });
    await fc.assert(property, SEEDED);
  });

  test("comes back from the bus as it went in, and always has a JSON form", () => {
    const property = fc.property(storable, (value) => {
      const message = seal({ value });
      expect(seal(fromWire(JSON.parse(JSON.stringify(toWire(message)))))).toStrictEqual(message);
      expect(seal(copyOf(message))).toStrictEqual(message);
      expect(JSON.parse(writeJson(message))).toEqual(jsonForm(message));
    });
    fc.assert(property, SEEDED);
  });

  test("cannot be changed in place, though a copy of it can", () => {
    const value = seal({ day: new Date(0), map: new Map([[1, { a: 1 }]]), set: new Set([1]) });
    for (const change of [
      (target) => target.day.setFullYear(2000),
      (target) => target.map.set(2, {}),
      (target) => Object.assign(target.map.get(1), { a: 2 }),
      (target) => target.set.clear(),
    ]) {
      expect(() => change(value)).toThrow(TypeError);
      change(copyOf(value));
    }
    expect(sameValue(value, seal({ set: new Set([1]), day: new Date(0), map: new Map([[1, { a: 1 }]]) }))).toBe(true);
  });

  test("is checked even if the app froze it", () => {
    expect(() => seal(Object.freeze({ inner: Object.freeze([() => {}]) }))).toThrow(/function cannot be stored/);
    expect(seal(Object.freeze({ text: "half \ud83d" }))).toEqual({ text: "half \ufffd" });
  });

  test("cannot grow ever deeper by wrapping what is already sealed", () => {
    const wrap = () => Array.from({ length: 1_000 }).reduce((inner) => seal({ inner }), {});
    expect(wrap).toThrow(/nested at most/);
  });
});

test("a finished action's result is kept as far as it can be, but a generator has not finished", () => {
  const cycle = { name: "socket" };
  cycle.self = cycle;
  expect(sealResult({ id: 7n, cycle, later: Promise.resolve() })).toEqual({
    id: 7n,
    cycle: expect.stringContaining("Left out"),
    later: expect.stringContaining("Promise cannot be stored"),
  });
  const secretive = new (class Token {
    #secret = 1;
    get secret() {
      return this.#secret;
    }
  })();
  expect(sealResult({ error: new RangeError("Too far."), pattern: /a/g, secretive })).toEqual({
    error: { name: "RangeError", message: "Too far." },
    pattern: "/a/g",
    secretive: expect.stringContaining("Token cannot be stored"),
  });
  expect(sealResult(new Proxy({}, { ownKeys: () => JSON.parse("{") }))).toContain("Left out");
  expect(sealResult(() => {})).toContain("Left out");
  expect(() => sealResult((async function* () {})())).toThrow(/generator/);
});

describe("readJson", () => {
  test("gives every number exactly, or refuses it", () => {
    const digits = (maxLength) => fc.stringMatching(new RegExp(`^[0-9]{1,${maxLength}}$`));
    const literals = fc.record({
      sign: fc.constantFrom("", "-"),
      whole: digits(22).map((given) => String(BigInt(given))),
      fraction: fc.option(digits(20), { nil: "" }),
      exponent: fc.option(fc.integer({ min: -400, max: 400 }), { nil: undefined }),
    });
    /** The value of a literal times 10^500, which is a whole number. */
    const scaled = (literal) => {
      const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/.exec(literal);
      return BigInt(whole + fraction) * 10n ** BigInt(500 + Number(exponent) - fraction.length);
    };
    const property = fc.property(literals, ({ sign, whole, fraction, exponent }) => {
      const literal = `${sign}${whole}${fraction && `.${fraction}`}${exponent === undefined ? "" : `e${exponent}`}`;
      const json = `{"a\\"1e5":["1e999", ${literal}]}`;
      const [decoy, read] = readJson(json, { inexact: "text" })['a"1e5'];
      expect([decoy, scaled(String(read))]).toEqual(["1e999", scaled(literal)]);
      if (typeof read === "string") expect(() => readJson(json)).toThrow(/at a"1e5\.1 cannot be held without rounding/);
    });
    fc.assert(property, { ...SEEDED, numRuns: 2_000 });
  });

  test("reads all that JSON.stringify writes, and hands a large integer on as it came", () => {
    fc.assert(
      fc.property(fc.double({ noNaN: true, min: -1e15, max: 1e15 }), (number) => {
        expect(readJson(JSON.stringify([number]))).toEqual([number + 0]);
      }),
      SEEDED,
    );
    const json = '{"__proto__":{"id":9007199254740993},"price":1.5}';
    expect(writeExactJson(readJson(json))).toBe(json);
    expect(readJson(" 9007199254740993")).toBe(9007199254740993n);
    expect(() => readJson("{")).toThrow(/not valid JSON/);
    expect(() => readJson(`${"[".repeat(100)}${"]".repeat(100)}`)).toThrow(/nested at most/);
  });
});

describe("a schema", () => {
  const tree = z.object({
    at: z.date(),
    get children() {
      return z.array(tree).optional();
    },
  });
  const schema = z.object({
    id: z.bigint().optional(),
    prices: z.map(z.bigint(), z.set(z.date())),
    file: z.instanceof(Uint8Array),
    either: z.array(z.union([z.literal("never"), z.date()])),
    shape: z.discriminatedUnion("is", [
      z.object({ is: z.literal("text"), value: z.string() }),
      z.object({ is: z.literal("day"), value: z.date() }),
    ]),
    tree,
  });

  test("takes back the JSON form of what it gave", () => {
    const at = new Date("2031-05-04T00:00:00Z");
    const value = {
      id: 2n ** 70n,
      prices: new Map([[5n, new Set([at])]]),
      file: new Uint8Array([0, 255]),
      either: ["never", at],
      shape: { is: "day", value: at },
      tree: { at, children: [{ at }] },
    };
    expect(parseValue(schema, JSON.parse(writeJson(value)))).toEqual({ value });
    expect(parseValue(schema, value)).toEqual({ value });
    expect(jsonSchemaOf(schema).properties).toMatchObject({
      id: { type: "string" },
      prices: { type: "array" },
      file: { contentEncoding: "base64" },
    });
  });

  test("does not guess at a date or round an integer", () => {
    for (const day of ["05/04/2031", "2031-02-30", "2031-05-04T10:00:00", 5])
      expect(parseValue(z.date(), day).error).toMatch(/expected date/);
    for (const written of [9007199254740993n, "9007199254740993", " 0.1234567890123456789"])
      expect(parseValue(z.object({ n: z.coerce.number() }), { n: written }).error).toMatch(/without rounding/);
    expect(parseValue(z.coerce.number(), "12.50")).toEqual({ value: 12.5 });
    expect(parseValue(z.coerce.bigint(), 1e30).error).toMatch(/without rounding/);
    expect(parseValue(z.bigint(), 2 ** 60).error).toMatch(/expected bigint/);
  });

  test("is refused if its result would lose its class, or would come later", () => {
    const url = z.string().transform((given) => new URL(given));
    expect(parseValue(url, "https://example.com").error).toMatch(/URL cannot be stored/);
    for (const slow of [z.string().refine(async () => true), z.string().transform(async (given) => given)])
      expect(() => checkSchema("The input", z.object({ names: z.array(slow).optional() }))).toThrow(/async/);
    const looksUp = async (order, context) => void (order.id && context.addIssue("Unknown."));
    expect(() => checkSchema("The input", z.object({}).superRefine(looksUp))).toThrow(/async/);
    checkSchema(
      "The input",
      z.object({}).superRefine((order) => void order.id),
    );
    const hidden = z.string().refine(() => Promise.resolve(true));
    expect(parseValue(hidden, "a").error).toMatch(/async/);
  });
});

test("a duration that could mean months is refused", () => {
  expect(() => toMs("1M", "`every`")).toThrow(/minutes or months/);
  expect(() => toMs("1 month", "`every`")).toThrow(/Give milliseconds/);
  expect([toMs("1m", "It"), toMs("5MS", "It"), toMs("1 Min", "It")]).toEqual([60_000, 5, 60_000]);
});
