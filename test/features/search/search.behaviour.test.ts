import fc from "fast-check";
import { defineApp, exportSessions, importSessions, searchSessions } from "troupe-runtime";
import { defineItem, defineSession, systemCaller } from "troupe-runtime/engine";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { stage } from "../../support/stage.ts";

const person = (sub, ...roles) => ({ sub, roles, tenant: "default" });
const [ADJUSTER, OPERATOR] = [person("adam", "adjuster"), person("olga", "operator")];

const review = defineItem({
  kind: "review",
  data: z.object({}),
  events: { decide: { from: ["adjuster"] } },
  machine: (chart) => chart({ initial: "open", states: { open: { on: { decide: "done" } }, done: { type: "final" } } }),
  index: ({ state }) => (state === "open" ? [{ list: "inbox", audience: ["adjuster"] }] : []),
});

const ATTRIBUTES = {
  amount: {
    type: "number",
    visibleTo: ["adjuster", "customer"],
    value: ({ state, input }) => state.amount ?? input.amount,
  },
  town: { type: "text", visibleTo: ["adjuster", "clerk"], value: ({ input }) => input.town },
  due: { type: "date", visibleTo: ["adjuster"], value: ({ input }) => input.due },
};

const claims = (options = { attributes: ATTRIBUTES }) =>
  defineApp({
    agents: [
      defineSession({
        name: "claims",
        input: z.object({ amount: z.number(), town: z.string(), due: z.date() }).partial(),
        state: z.object({ amount: z.number().optional() }),
        roles: {
          customer: { sessions: "own", start: true },
          adjuster: { sessions: "all" },
          clerk: { sessions: "all" },
        },
        items: [review],
        events: { submit: { from: ["customer"] }, correct: { from: ["adjuster"], data: z.number() } },
        on: {
          submit: (step) => void step.add(review.create({})),
          correct: (step, { data }) => step.setState({ amount: data }),
        },
        machine: (chart) =>
          chart({ initial: "draft", states: { draft: { on: { submit: "sent" } }, sent: { on: { submit: "sent" } } } }),
        ...options,
      }),
    ],
  });

async function staged(inputs, app = claims()) {
  const made = await stage(app);
  const customer = (session, sub = "ann") => made.as("customer", { sub, session });
  await Promise.all(Object.entries(inputs).map(([id, input]) => customer(id, input.by).start(input)));
  const search = (query, caller = ADJUSTER) => searchSessions(made.runtime, caller, "claims", query);
  const ids = async (query, caller) => (await search(query, caller)).sessions.map(({ id }) => id);
  return { stage: made, customer, search, ids };
}

test("claims over 5,000 that have waited two days are found, until they are decided or corrected", async () => {
  const { stage, customer, search, ids } = await staged({
    large: { amount: 9000, due: "2031-05-04" },
    larger: { amount: 9500 },
    small: { amount: 100 },
    recent: { amount: 7000 },
    unsent: { amount: 8000 },
  });
  for (const id of ["large", "larger", "small"]) await customer(id).send({ type: "submit" });
  await stage.advance("3d");
  for (const id of ["recent", "large"]) await customer(id).send({ type: "submit" });
  const twoDaysAgo = new Date(stage.clock.now() - 2 * 86_400_000);
  const query = { where: { amount: { gt: 5000 }, waitingSince: { lt: twoDaysAgo } }, sort: "-amount" };
  expect(await search(query)).toMatchObject({
    sessions: [
      { id: "larger" },
      { id: "large", state: "sent", attributes: { amount: 9000, due: "2031-05-04T00:00:00.000Z" } },
    ],
  });
  expect(await ids({ where: { lastActivity: { lt: twoDaysAgo.toISOString() }, state: "draft" } })).toEqual(["unsent"]);
  await stage.as("adjuster", { session: "large" }).send({ type: "decide", item: "i1" });
  await stage.as("adjuster", { session: "larger" }).send({ type: "correct", data: 95 });
  expect(await ids(query)).toEqual([]);
  expect(await ids({ sort: "amount", limit: 2 })).toEqual(["larger", "small"]);
});

test("any range, in either order and a page at a time, gives what sorting and filtering by hand gives", async () => {
  const long = "x".repeat(70);
  const towns = ["", "a", "a b", "a/b", "ab", "abc", "b", "é", "東京", "\uffff", "🎭", `${long}a`];
  const amounts = [-1e300, -5.5, -5, -1e-9, 0, 0, 1e-9, 5, 5, 5.5, 2 ** 53, 1e300];
  const rows = towns.map((town, at) => ({ town, amount: amounts[at] }));
  const { search } = await staged(Object.fromEntries(rows.map((row, at) => [`s ${at}`, row])));
  const order = (a, b) => (typeof a === "number" ? a - b : Buffer.compare(Buffer.from(a), Buffer.from(b)));
  const holds = { gt: (sign) => sign > 0, gte: (sign) => sign >= 0, lt: (sign) => sign < 0, lte: (sign) => sign <= 0 };
  const queries = fc
    .constantFrom(["town", [...towns, `${long}`, `${long}b`]], ["amount", amounts])
    .chain(([name, values]) => {
      const end = (...kinds) => fc.option(fc.tuple(fc.constantFrom(...kinds), fc.constantFrom(...values)));
      const caller = fc.constantFrom(ADJUSTER, ...(name === "amount" ? [person("ann", "customer")] : []));
      return fc.tuple(
        fc.constant(name),
        end("gt", "gte"),
        end("lt", "lte"),
        fc.boolean(),
        fc.integer({ min: 1, max: 6 }),
        caller,
      );
    });
  const property = fc.asyncProperty(queries, async ([name, lower, upper, descending, limit, caller]) => {
    const ends = [lower, upper].filter(Boolean);
    const query = { where: { [name]: Object.fromEntries(ends) }, sort: descending ? `-${name}` : name, limit };
    const found = [];
    for (let page = { next: undefined }, first = true; first || page.next; first = false) {
      page = await search({ ...query, cursor: page.next }, caller);
      found.push(...page.sessions.map(({ attributes }) => attributes[name]));
    }
    const wanted = rows
      .map((row) => row[name])
      .filter((value) => ends.every(([kind, end]) => holds[kind](order(value, end))));
    expect(found).toEqual(wanted.sort((a, b) => (descending ? order(b, a) : order(a, b))));
  });
  await fc.assert(property, { seed: 18, numRuns: 60 });
  for (const sort of ["town", "-town"])
    expect((await search({ where: { town: { startsWith: "ab" } }, sort })).sessions).toHaveLength(2);
});

test("a caller finds only sessions that they reach, by attributes that their roles there see", async () => {
  const { search, ids } = await staged({
    mine: { amount: 1, town: "Ely" },
    theirs: { amount: 2, town: "Ely", by: "bob" },
  });
  const [ann, clerk] = [person("ann", "customer"), person("carl", "clerk")];
  expect(await ids({ where: { amount: { gt: 0 } } }, ann)).toEqual(["mine"]);
  expect(await ids({ where: { amount: { gt: 0 } } }, person("ann", "customer", "clerk"))).toEqual(["mine"]);
  expect(await ids({ where: { startedBy: "bob" } }, OPERATOR)).toEqual(["theirs"]);
  expect(await ids({}, person("nobody", "visitor"))).toEqual([]);
  expect(await ids({}, { ...ADJUSTER, tenant: "other" })).toEqual([]);
  const [{ attributes }] = (await search({ where: { town: "Ely" } }, clerk)).sessions;
  expect(Object.keys(attributes).sort()).toEqual(["createdAt", "lastActivity", "town"]);
  for (const query of [{ where: { amount: 1 } }, { sort: "amount" }, { where: { startedBy: "bob" } }])
    await expect(search(query, clerk)).rejects.toThrow(/You cannot search by/);
});

test("a wrong query is refused with its cause", async () => {
  const { search } = await staged({});
  await expect(search({ where: { amonut: 1 } })).rejects.toThrow("Did you mean `amount`?");
  await expect(search({ where: { amount: "5" } })).rejects.toThrow("type number");
  await expect(search({ where: { due: { lt: "last week" } } })).rejects.toThrow("type date");
  await expect(search({ where: { amount: { over: 5 } } })).rejects.toThrow("not valid");
  await expect(search({ where: { amount: { gt: 1, gte: 2 } } })).rejects.toThrow("two limits");
});

test("sessions from before an attribute was added are indexed, and that is no activity of theirs", async () => {
  const { stage, customer, search, ids } = await staged({ old: { amount: 9000 }, other: { amount: 5 } }, claims({}));
  await customer("old").send({ type: "submit" });
  expect(await ids({ where: { state: "sent" } })).toEqual(["old"]);
  await expect(search({ sort: "state" })).rejects.toThrow(/must declare `attributes`/);
  await stage.restart({ app: claims(), down: "3d" });
  const yesterday = new Date(stage.clock.now() - 86_400_000);
  const where = { amount: { gt: 5000 }, lastActivity: { lt: yesterday }, waitingSince: { lt: yesterday } };
  await expect.poll(() => search({ where })).toEqual({ sessions: [expect.objectContaining({ id: "old" })] });
});

test("an attribute with a bug stops no work, and operators can find the sessions that it fails on", async () => {
  const attributes = { town: { type: "text", visibleTo: [], value: ({ input }) => input.town.toUpperCase() } };
  const { ids } = await staged({ whole: { town: "Ely" }, bare: {} }, claims({ attributes }));
  expect(await ids({ where: { unindexed: true } }, OPERATOR)).toEqual(["bare"]);
});

test("an erased session leaves no entry behind, and an imported one can be found", async () => {
  const { stage } = await staged({ kept: { town: "Ely" } });
  const target = await staged({});
  const bytes = await exportSessions(stage.runtime, person("amy", "auditor"), { agent: "claims" });
  await importSessions(target.stage.runtime, person("ian", "troupe:import"), bytes);
  expect(await target.ids({ where: { town: "Ely" } })).toEqual(["kept"]);
  await stage.runtime.admin.erase({ tenant: "default", agent: "claims", session: "kept" });
  expect(await stage.runtime.admin.indexKeys("default/s/", undefined, 10)).toEqual([]);
});

test("a page reads as many sessions as it shows, however many there are", async () => {
  const { stage, search } = await staged(
    Object.fromEntries(Array.from({ length: 300 }, (_, at) => [`s${at}`, { amount: at % 100 }])),
  );
  await expect.poll(async () => (await search({ limit: 1 }, systemCaller("default"))).indexing).toBeUndefined();
  const reads = vi.spyOn(stage.runtime.admin, "reader");
  const { sessions } = await search({ where: { amount: { lt: 50 } }, sort: "-amount", limit: 5 });
  expect(sessions.map(({ attributes }) => attributes.amount)).toEqual([49, 49, 49, 48, 48]);
  expect(reads.mock.calls.length).toBeLessThan(10);
});
