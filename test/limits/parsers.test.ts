import { createHmac } from "node:crypto";
import { headers as natsHeaders } from "@nats-io/transport-node";
import fc from "fast-check";
import { Webhook } from "standardwebhooks";
import { DefinitionError, defineSession, Problem, systemCaller } from "troupe-runtime";
import { createStage } from "troupe-runtime/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { compileItem } from "../../src/app/builder/items.ts";
import { factId, namedId, parseFactId } from "../../src/features/facts/fact-id.ts";
import { planFromJson } from "../../src/features/workflows/description.ts";
import { verifierOf } from "../../src/http/webhook-signatures.ts";
import { readJson } from "../../src/machines/json.ts";
import { readInbound } from "../../src/runtime/cluster/inbound-message.ts";
import { parseServerUrl } from "../../src/store/server-url.ts";

fc.configureGlobal({ seed: 1, numRuns: 300 });

/** Text that is rich in what these formats use as separators. */
const unit = fc.oneof(fc.constantFrom(..."./%*>:@,?#$ \t\n{}_-a1"), fc.string({ unit: "binary", maxLength: 1 }));
const noise = fc.string({ unit, maxLength: 24 });
const name = noise.filter((text) => text !== "");
const json = fc.jsonValue({ maxDepth: 3 }).map((value) => JSON.parse(JSON.stringify(value)));

function thrownBy(parse) {
  try {
    parse();
  } catch (error) {
    return error;
  }
}

const token = (text) => encodeURIComponent(text).replaceAll(".", "%2E").replaceAll("*", "%2A");
const bytesOf = (value) => Buffer.from(JSON.stringify(value));

test("a NATS subject gives back the names that were encoded in it", () => {
  const property = fc.property(name, name, name, name, fc.boolean(), (tenant, role, agent, session, byTopic) => {
    const subject = `troupe.in.${[tenant, role, byTopic ? "_topic" : agent, session].map(token).join(".")}`;
    const read = readInbound({ subject, data: bytesOf({ id: "1", type: "t" }) }, [role]);
    expect(read.reason).toBeUndefined();
    expect(read).toMatchObject(byTopic ? { topic: session } : { to: { agent, session } });
    expect(read.caller).toMatchObject({ tenant, roles: [role] });
  });
  fc.assert(property);
});

test("every form of a CloudEvent reads as the same event", () => {
  const word = fc.stringMatching(/^[!-~]{1,20}$/);
  const property = fc.property(word, word, word, json, (id, type, source, data) => {
    const attributes = { specversion: "1.0", id, type, source };
    const headers = natsHeaders();
    for (const [key, value] of Object.entries(attributes)) headers.set(`Ce-${key}`, value);
    const forms = [
      { data: bytesOf({ ...attributes, data }) },
      { data: bytesOf({ ...attributes, data_base64: bytesOf(data).toString("base64") }) },
      { data: bytesOf(data), headers },
    ];
    for (const form of forms) {
      const read = readInbound({ subject: "troupe.in.t.lab.a.s", ...form }, ["lab"]);
      expect([read.key, read.source, read.event]).toEqual([id, source, { type, data: readJson(JSON.stringify(data)) }]);
    }
  });
  fc.assert(property);
});

test("any NATS message is an event or a dead letter, and gains no role that the app does not list", () => {
  const tokens = fc.array(fc.oneof(noise, fc.constantFrom("lab", "operator")), { minLength: 3, maxLength: 5 });
  const body = fc.oneof(fc.uint8Array(), json.map(bytesOf), fc.record({ id: noise, type: noise }).map(bytesOf));
  const property = fc.property(tokens, body, (parts, data) => {
    const { caller, reason, key, event } = readInbound({ subject: `troupe.in.${parts.join(".")}`, data }, ["lab"]);
    expect(caller.roles).toBeOneOf(reason ? [[], ["lab"]] : [["lab"]]);
    expect(key && event.type).toBeTruthy();
  });
  fc.assert(property, { numRuns: 2000 });
});

test("a fact's id gives back its parts, and other text is an id or a clear refusal", () => {
  const property = fc.property(name, name, noise, (session, skill, other) => {
    const local = namedId("skill", skill, 2);
    expect(parseFactId(factId({ agent: "a-1", session }, local))).toEqual({ agent: "a-1", session, local });
    expect(thrownBy(() => parseFactId(`a/${other}/i1`))?.code).toBeOneOf([undefined, "invalid_request"]);
    expect(thrownBy(() => parseFactId(other))?.code).toBeOneOf([undefined, "invalid_request"]);
  });
  fc.assert(property);
});

test("a server's URL gives back its parts, and an error never repeats a password", () => {
  const host = fc.oneof(fc.domain(), fc.constantFrom("127.0.0.1", "::1"));
  const servers = fc.array(fc.record({ host, port: fc.integer({ min: 1, max: 65_535 }) }), { minLength: 1 });
  const master = name.filter((text) => !/^\.\.?$/.test(text));
  const parse = (text) => parseServerUrl("REDIS_URL", text, ["redis+sentinel"]);
  const property = fc.property(name, name, servers, master, noise, (username, password, servers, master, stray) => {
    const list = servers.map(({ host, port }) => `${host.includes(":") ? `[${host}]` : host}:${port}`).join(",");
    const [user, secret, path] = [username, password, master].map(encodeURIComponent);
    const parsed = parse(` Redis+Sentinel://${user}:${secret}@${list}/${path}/0?sentinelPassword=${secret}\r\n`);
    expect(parsed).toMatchObject({ username, password, servers, path: [master, "0"] });
    expect(parsed.query.get("sentinelPassword")).toBe(password);
    const error = thrownBy(() => parse(`redis+sentinel://u:hunter2${stray}@${list}`));
    expect(error?.message ?? "REDIS_URL").toMatch(/^REDIS_URL(?!.*hunter2)/s);
  });
  fc.assert(property);
});

const KEY = `whsec_${Buffer.from("only for these tests").toString("base64")}`;
const hmac = (...parts) => createHmac("sha256", KEY).update(Buffer.concat(parts)).digest("hex");
const signers = {
  github: (body) => ({ "x-hub-signature-256": `sha256=${hmac(body)}` }),
  slack: (body, seconds) => ({
    "x-slack-request-timestamp": `${seconds}`,
    "x-slack-signature": `v0=${hmac(Buffer.from(`v0:${seconds}:`), body)}`,
  }),
  standard: (body, seconds) => ({
    "webhook-id": "1",
    "webhook-timestamp": `${seconds}`,
    "webhook-signature": new Webhook(KEY).sign("1", new Date(seconds * 1000), body),
  }),
};

test.each(Object.keys(signers))("a %s signature holds for its own body and headers alone", (scheme) => {
  const verifier = verifierOf(scheme, [`whsec_${btoa("the one before")}`, KEY]);
  const property = fc.property(json, fc.nat(), fc.nat(7), fc.stringMatching(/^[!-~]*$/), (payload, at, bit, junk) => {
    const body = bytesOf(payload);
    const signed = signers[scheme](body, Math.floor(Date.now() / 1000));
    const verify = (bytes, changes = {}) => verifier.verify(bytes, new Headers({ ...signed, ...changes }), Date.now());
    expect(verify(body).payload).toEqual(readJson(String(body)));
    const flipped = Buffer.from(body);
    flipped[at % body.length] ^= 1 << bit;
    expect(thrownBy(() => verify(flipped))?.code).toBe("unauthenticated");
    for (const header of Object.keys(signed).filter((key) => signed[key] !== junk))
      expect(thrownBy(() => verify(body, { [header]: junk }))?.code).toBe("unauthenticated");
  });
  fc.assert(property);
});

const resultOf = (result) => planFromJson({ name: "w", steps: [{ name: "rest", wait: "1s" }], result }, {}).result;

test("a workflow's mapping copies what it names, and reads nothing in the copy as a reference", () => {
  const key = fc.oneof(
    name.filter((text) => !text.includes(".")),
    fc.constantFrom("constructor", "toString", "__proto__"),
  );
  const value = fc.oneof(json, fc.constant({ $: "input" }));
  const property = fc.property(key, value, noise, (key, value, literal) => {
    const read = resultOf({ list: [literal, { $: `input.${key}` }] });
    expect(read({ input: { [key]: value }, steps: {} })).toEqual({ list: [literal, value] });
    expect(read({ input: {}, steps: {} })).toEqual({ list: [literal, undefined] });
  });
  fc.assert(property);
});

test("any JSON is a mapping or a clear refusal", () => {
  const property = fc.property(fc.oneof(json, fc.record({ $: fc.oneof(json, noise) })), (mapping) => {
    const error = thrownBy(() => resultOf(JSON.parse(JSON.stringify(mapping)))({ input: {}, steps: {} }));
    expect(error).toBeOneOf([undefined, expect.any(DefinitionError)]);
  });
  fc.assert(property);
});

test("a built item's view shows its fields as they are, whatever they hold", async () => {
  const fields = { a: { type: "text" }, b: { type: "text" } };
  const { kind } = compileItem(
    "note",
    { fields, states: ["open"], views: { user: "{{a}}|{{ b }}|{{state}}" } },
    (roles) => roles,
  );
  const stage = await createStage(
    defineSession({
      name: "pad",
      roles: { user: { sessions: "all", start: true } },
      items: [kind],
      events: { add: { from: ["user"], data: z.object({ a: z.string(), b: z.string() }) } },
      on: { add: (step, { data }) => void step.add(kind.create(data)) },
    }),
  );
  onTestFinished(() => stage.close());
  const value = fc
    .array(fc.oneof(noise, fc.constantFrom("{{b}}", "{{", "}}", "$&", "$1")))
    .map((parts) => parts.join(""));
  const property = fc.asyncProperty(value, value, async (a, b) => {
    const { items } = await stage.as("user").ask({ type: "add", data: { a, b } });
    expect(items.at(-1).view).toBe(`${a}|${b}|open`);
  });
  await fc.assert(property, { numRuns: 60 });
});

test("cursors page through any ids once each, and a made-up one gives a page or a clear refusal", async () => {
  const stage = await createStage(defineSession({ name: "pad", roles: { user: { sessions: "all", start: true } } }));
  onTestFinished(() => stage.close());
  const ids = [...new Set(fc.sample(name, 60))];
  await Promise.all(ids.map((session) => stage.as("user", { session }).start()));
  const page = (query) => stage.runtime.sessions(systemCaller("default"), "pad", query);
  const prefix = fc.constantFrom("", ...ids.map(([first]) => first));
  const madeUp = fc.oneof(
    noise,
    noise.map((text) => Buffer.from(text).toString("base64url")),
  );
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 20 }), prefix, madeUp, async (limit, prefix, other) => {
    const found = [];
    let cursor: string | undefined;
    do {
      const { sessions, next } = await page({ limit, prefix, cursor });
      found.push(...sessions.map(({ id }) => id));
      cursor = next;
    } while (cursor !== undefined);
    expect(found.sort()).toEqual(ids.filter((id) => id.startsWith(prefix)).sort());
    const refusal = await page({ cursor: other }).then(
      () => undefined,
      (error) => error instanceof Problem && error.code,
    );
    expect(refusal).toBeOneOf([undefined, "invalid_request"]);
  });
  await fc.assert(property, { numRuns: 100 });
});

test("a mapping whose reference is not text is refused", () => {
  for (const $ of [{ toString: 1 }, ["input"], null]) expect(() => resultOf({ $ })).toThrow(/takes a path/);
});
