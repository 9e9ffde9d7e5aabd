import { expect, test } from "vitest";
import { readInbound } from "../../../src/runtime/cluster/inbound-message.ts";

const read = (id: string, more = "") =>
  readInbound({ subject: "troupe.in.t.lab.a.s", data: Buffer.from(`{"id":${id},"type":"t"${more}}`) }, ["lab"]);

test.each(["0", "8817", "-3", "1798761600.25", "9007199254740993"])("the id %s is the same key as its text", (id) => {
  expect(read(id)).toEqual(read(`"${id}"`));
  expect(read(id).reason).toBeUndefined();
  expect(read(id, ',"specversion":"1.0","source":"lab"')).toMatchObject({ key: id, source: "lab" });
});

test.each(["null", "true", '""', "{}"])("the id %s is a dead letter that names the field", (id) => {
  expect(read(id).reason.message).toMatch(/\bid\b/);
});
