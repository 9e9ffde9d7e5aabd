import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { REDACTED, Redactor } from "../../../src/features/credentials/redactor.ts";

const secrets = fc.oneof(fc.string({ minLength: 8, maxLength: 60 }), fc.string({ unit: "grapheme", minLength: 8 }));
const seeded = { seed: 6, numRuns: 200 };

test.each([
  ["as it is", (secret) => secret],
  ["in a URL", encodeURIComponent],
  ["in a URL within a URL", (secret) => encodeURIComponent(encodeURIComponent(secret))],
  ["in a form", (secret) => String(new URLSearchParams({ k: secret })).slice(2)],
  ["in JSON", (secret) => JSON.stringify(secret).slice(1, -1)],
  ["in HTML", (secret) => secret.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`)],
  ["in hex", (secret) => Buffer.from(secret).toString("hex").toUpperCase()],
])("a secret is removed whole %s", (_, encode) => {
  const property = fc.property(secrets, (secret) => {
    expect(new Redactor([secret]).text(`\n${encode(secret)}\n`)).toBe(`\n${REDACTED}\n`);
  });
  fc.assert(property, seeded);
});

test("a secret within base64 is removed at every offset, in both alphabets and across line breaks", () => {
  const property = fc.property(
    secrets,
    fc.nat(5),
    fc.constantFrom("base64", "base64url"),
    (secret, offset, alphabet) => {
      const encoded = Buffer.from("u".repeat(offset) + secret).toString(alphabet);
      const left = new Redactor([secret]).text(encoded.replace(/.{16}/g, "$&\r\n"));
      expect(left).toContain(REDACTED);
      expect(left.replace(/\[redacted\]|[\s=]/g, "").length).toBeLessThanOrEqual(Math.ceil((offset * 8) / 6) + 1);
    },
  );
  fc.assert(property, seeded);
});

test("values and bytes without the secret are left as JSON would carry them", () => {
  const redactor = new Redactor(["planted-9f2c71e0b5"]);
  fc.assert(
    fc.property(fc.jsonValue(), fc.uint8Array(), (value, bytes) => {
      expect(JSON.stringify(redactor.value(value))).toBe(JSON.stringify(value));
      expect(redactor.bytes(bytes).equals(bytes)).toBe(true);
    }),
    seeded,
  );
});

test("a secret is found in numbers, buffers, URLs and within a longer secret", () => {
  const redactor = new Redactor(["12345678", "12345678-and-more"]);
  const value = [12345678, Buffer.from("12345678"), new URL("http://shop.test/?k=12345678"), "12345678-and-more"];
  expect(redactor.value(value).map(String)).toEqual([REDACTED, REDACTED, `http://shop.test/?k=${REDACTED}`, REDACTED]);
});

test("a long secret of many lines is removed, also with other line ends and within JSON", () => {
  const key = randomBytes(30_000).toString("base64").replace(/.{64}/g, "$&\n").trim();
  const redactor = new Redactor([key]);
  expect(redactor.text(key.replaceAll("\n", "\r\n"))).toBe(REDACTED);
  expect(redactor.text(JSON.stringify(JSON.stringify({ key })))).toBe(`"{\\"key\\":\\"${REDACTED}\\"}"`);
});
