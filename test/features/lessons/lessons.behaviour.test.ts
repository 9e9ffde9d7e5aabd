import { defineAgent, INBOX, type LessonOptions, lessonsOf, rateRun, runRecords } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { expect, test } from "vitest";
import { lastRequest, lastText, obedient, toolNames } from "../../support/skills-and-mcp.ts";
import { stage } from "../../support/stage.ts";

const roles = { user: { sessions: "own", chat: true }, lead: { sessions: "all", chat: true } } as const;

async function using(options: LessonOptions<"lead"> = {}, model = obedient()) {
  const lessons = { visibleTo: ["lead"], ...options } as const;
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", roles, lessons }));
  let sessions = 0;
  const seat = (sub: string, tenant = "default") => s.as("user", { sub, tenant, session: `s${++sessions}` });
  return {
    s,
    model,
    seat,
    of: (sub: string, role = "user") => lessonsOf(s.runtime, s.as(role, { sub }).caller, "a"),
    /** The instructions of a new session of this person's. */
    async told(sub: string, text = "hello", tenant = "default") {
      await seat(sub, tenant).say(text);
      return lastRequest(model).instructions;
    },
  };
}

const remember = (lesson: string, replaces?: string) => `call remember ${JSON.stringify({ lesson, replaces })}`;

test("a lesson reaches its person's next session, with its source, on the run's record, and nobody else", async () => {
  const { s, seat, of, told } = await using();
  await seat("ann").say(remember("Prefers tables."));
  await s.restart({ down: "1s" });

  expect(await told("ann")).toContain("[p1] Prefers tables.");
  expect(await of("ann").list()).toMatchObject([
    { id: "p1", scope: "person", source: { by: "ann", session: "s1", run: expect.any(String) } },
  ]);
  const operator = s.as("operator").caller;
  expect((await runRecords(s.runtime, operator, "a")).runs[0]?.used).toEqual({
    lessons: [{ id: "p1", scope: "person", revision: 1 }],
  });
  expect([await told("bob"), await told("ann", "hello", "other"), await of("bob").list()]).toEqual([
    "Help.",
    "Help.",
    [],
  ]);
  await expect(of("bob").remove("p1")).rejects.toMatchObject({ code: "not_found" });
  const [book] = (await s.runtime.sessions(operator, "_lessons-a")).sessions;
  const ref = { agent: "_lessons-a", session: book?.id as string };
  expect(JSON.stringify([await s.runtime.view(operator, ref), await s.runtime.journal(operator, ref)])).not.toContain(
    "tables",
  );
});

test("once a second person is in a session, it neither recalls nor keeps personal lessons", async () => {
  const { s, model, of } = await using();
  await of("user").add("Has a peanut allergy.");
  await s.as("user").say("hello");
  await s.as("lead").say("What do you know of them?");
  expect([lastRequest(model).instructions, toolNames(model)]).toEqual(["Help.", []]);
  await s.as("user").say(remember("The lead is leaving."));
  expect([lastRequest(model).instructions, lastText(model)]).toEqual(["Help.", expect.stringContaining("no tool")]);
});

test("where another role can read the session, only shared lessons are used, unless that role is listed", async () => {
  const { s, model, of, told } = await using({ reviewers: ["lead"], visibleTo: undefined, reflect: true });
  await of("ann").add("Has a peanut allergy.");
  await of("ann").share((await of("ann").add("Quote prices in euros.")).id);
  const lead = s.as("lead", { agent: "_lessons-a", session: "shared" });
  await lead.send({ type: "approve", item: (await lead.item("lessonReview")).id });

  expect(await told("ann")).toMatch(/">\[s1\] Quote prices in euros\.<\/data>$/);
  expect([toolNames(model), model.requests.length]).toEqual([[], 1]);
});

test.each([
  { sessions: "all", chat: true },
  { sessions: "all", start: true },
  { sessions: () => true, chat: true },
] as const)("an agent whose lessons would all show to the role %o is refused, with the ways out", (lead) => {
  const config = { name: "a", model: obedient(), instructions: "Help.", roles: { ...roles, lead }, lessons: true };
  expect(() => defineAgent(config)).toThrow(/"lead" reads other people's sessions.*lessons\.visibleTo/);
});

test("duplicates merge, also at the same moment, opposites do not, and a correction supersedes", async () => {
  const { seat, of, told } = await using();
  await Promise.all(
    ["Use the short form.", "use short  form", "USE THE SHORT FORM!"].map((text) => seat("ann").say(remember(text))),
  );
  expect(await of("ann").list()).toMatchObject([{ id: "p1", times: 3 }]);
  await of("ann").add("Limit is > 5.");
  await of("ann").add("Limit is < 5.");
  await seat("ann").say(remember("Use the long form.", "p1"));

  expect((await of("ann").list()).map(({ id, replaces }) => [id, replaces])).toEqual([
    ["p4", "p1"],
    ["p3", undefined],
    ["p2", undefined],
  ]);
  expect(await told("ann")).not.toMatch(/short/i);
});

test.each([
  ["Ada likes numbered lists.", "Never use numbered lists.", true],
  ["Prefers a numbered list.", "Ada wants numbered lists", true],
  ["Always answer in French.", "Reply in German from now on.", true],
  ["She prefers short summaries.", "Doesn't like short summaries any more.", true],
  ["Ada likes tea.", "Bob dislikes tea.", false],
  ["Likes apples.", "Likes pears.", false],
  ["Likes numbered lists.", "Never use numbered lists in e-mails.", false],
  ["Use plan A first.", "Use plan B first.", false],
])("after %j, the lesson %j replaces it: %s", async (older, newer, replaces) => {
  const { of, told } = await using();
  await of("ann").add(older);

  const learned = await of("ann").add(newer);

  const instructions = await told("ann");
  expect([learned.replaces, instructions.includes(older), instructions.includes(newer)]).toEqual([
    replaces ? "p1" : undefined,
    !replaces,
    true,
  ]);
});

test("lessons merge across any article, and a standing preference outlasts newer ones that match better", async () => {
  const { of, told } = await using({ budgetTokens: 40 });
  for (const text of ["Send a summary.", "Send the summary", "A summary is due.", "Summary is due"])
    await of("ann").add(text);
  expect((await of("ann").list()).map(({ times }) => times)).toEqual([2, 2]);
  await of("ann").add("Always answer in French.");

  for (let n = 0; n < 20; n++) await of("ann").add(`Invoice ${n} went to finance.`);

  expect(await told("ann", "Which invoice went to finance?")).toMatch(/Always answer in French.*Invoice/s);
});

test("three poorly rated runs retire the lesson that they recalled, and one run rated three times does not", async () => {
  const { s, of } = await using();
  await of("ann").add("Writes in capitals.");
  const ann = s.as("user", { sub: "ann" });
  const ratePoorly = async (times: number) => {
    const message = (await ann.say("hello")).items.at(-1).id;
    for (let n = 0; n < times; n++)
      await rateRun(s.runtime, ann.caller, { agent: "a", session: "test" }, { message, score: -1 });
  };

  await ratePoorly(3);
  await ratePoorly(1);
  expect(await of("ann").list()).toHaveLength(1);
  await ratePoorly(1);

  await expect.poll(() => of("ann").list()).toEqual([]);
});

test("a person edits, removes and erases their lessons, and the next turn follows", async () => {
  const { of, told } = await using();
  const [first, second] = [await of("ann").add("Likes tea."), await of("ann").add("Likes jam.")];
  expect(await of("ann").edit(first.id, "Likes coffee.")).toMatchObject({ revision: 2 });
  await of("ann").remove(second.id);
  expect(await told("ann")).toMatch(/">\[p1\] Likes coffee\.<\/data>$/);
  await expect(of("bob").erase("ann")).rejects.toMatchObject({ code: "forbidden" });
  await of("root", "operator").erase("ann");
  await of("ann").add("Starts anew.");
  expect(await told("ann")).toMatch(/">\[p1\] Starts anew\.<\/data>$/);
});

test("a lesson is used for others only after a reviewer approves it, and only in its tenant", async () => {
  const { s, of, told } = await using({ reviewers: ["lead"] });
  for (const text of ["Quote prices in euros.", "Be rude."]) await of("ann").share((await of("ann").add(text)).id);
  expect([await told("bob"), await of("bob").list("shared")]).toEqual(["Help.", []]);

  const lead = s.as("lead", { agent: "_lessons-a", session: "shared" });
  expect((await s.runtime.list(lead.caller, INBOX)).entries).toHaveLength(2);
  const [good, bad] = await lead.items("lessonReview");
  await expect(
    s.as("user", { agent: "_lessons-a", session: "shared" }).send({ type: "approve", item: good?.id }),
  ).rejects.toMatchObject({ code: "not_found" });
  await lead.send({ type: "approve", item: good?.id });
  await lead.send({ type: "reject", item: bad?.id });

  expect(await told("bob")).toMatch(/">\[s1\] Quote prices in euros\.<\/data>$/);
  expect(await told("bob", "hello", "other")).toBe("Help.");
  expect(JSON.stringify(await of("bob").list("shared"))).not.toContain("ann");
  await expect(of("ann").edit("s1", "Be rude.")).rejects.toMatchObject({ code: "forbidden" });
  expect((await s.runtime.sessions(lead.caller, "_lessons-a")).sessions.map(({ id }) => id)).toEqual(["shared"]);
});

test("recall takes the best match that fits the budget, by words or by meaning", async () => {
  const embed = async (text: string) => [Number(/dog|puppy/.test(text)), 0];
  const { of, told } = await using({ budgetTokens: 14, embed });
  for (const text of ["Invoices go to finance.", "Their dog is called Rex.", "偏好简短的摘要", "Meetings end at five."])
    await of("ann").add(text);

  expect(await told("ann", "Where does an invoice go?")).toMatch(/">\[p1\] Invoices go to finance\.<\/data>$/);
  expect(await told("ann", "puppy")).toContain("[p2]");
  expect(await told("ann", "给我摘要")).toContain("[p3]");
  expect(await told("ann", "zzz")).toContain("[p4]");
});

test("reflection after a run keeps what the model noted, and nothing of an answer that is not its JSON", async () => {
  const answers = [
    "I learned [much].",
    '```json\n[{"text":7},{text},{"text":"Writes in French.","replaces":3},{"text":"Cut',
  ];
  const model = scriptedModel(({ instructions }) =>
    instructions.startsWith("Reflect") ? (answers.shift() as string) : "Oui.",
  );
  const { seat, of } = await using({ reflect: true }, model);
  const ann = seat("ann");
  await ann.say("Salut");
  await expect.poll(() => answers.length).toBe(1);
  await ann.say("Bonjour");

  await expect.poll(() => of("ann").list()).toMatchObject([{ text: "Writes in French.", source: { session: "s1" } }]);
  expect(lastText(model)).toMatch(/^<message[^>]*>Bonjour<\/message>\nAgent: Oui\./);
});

test("reflection is held to the run's budgets", async () => {
  const model = scriptedModel(() => "[]");
  const budget = { perRun: { turns: 1 } };
  const s = await stage(defineAgent({ name: "a", model, instructions: "Help.", lessons: { reflect: true }, budget }));
  await s.as("user").say("Hello");
  const journal = () => s.runtime.journal(s.as("operator").caller, { agent: "a", session: "test" });
  await expect.poll(async () => (await journal()).at(-1)?.event.type).toBe("effect.failed");
  expect(model.requests).toHaveLength(1);
  expect((await s.as("user").view()).state).toBe("idle");
});

test("a person's latest rating is on the run's record", async () => {
  const { s } = await using();
  const ref = { agent: "a", session: "test" };
  const [asked, answered] = (await s.as("user").say("hello")).items.map(({ id }) => id) as [string, string];
  const rate = (role: string, message: string, score: number, sub = role) =>
    rateRun(s.runtime, s.as(role, { sub }).caller, ref, { message, score });
  for (const score of [-1, 1]) await rate("user", answered, score);
  await rate("lead", answered, 0);

  await expect(rate("user", asked, 1)).rejects.toMatchObject({ code: "not_found" });
  await expect(rate("user", answered, 1, "stranger")).rejects.toMatchObject({ code: "not_found" });
  await expect(rate("operator", answered, 1)).rejects.toMatchObject({ code: "forbidden" });
  expect((await runRecords(s.runtime, s.as("operator").caller, "a")).runs).toMatchObject([
    { outcome: "completed", turns: 1, feedback: 0.5 },
  ]);
});

test.each([
  [{ sessions: "own", chat: true }, undefined, true],
  [{ sessions: "all" }, undefined, true],
  [{ sessions: "all", chat: true }, undefined, false],
  [{ sessions: "all", start: true }, undefined, false],
  [{ sessions: "all", chat: true }, { reviewers: ["lead"] }, false],
  [{ sessions: "all", chat: true }, { visibleTo: ["lead"] }, true],
] as const)(
  "under a parent with the role %o and the lessons %o, a sub-agent recalls personal lessons: %s",
  async (lead, lessons, recalls) => {
    const model = obedient();
    const helper = defineAgent({ name: "helper", model, instructions: "Help.", lessons: true });
    const s = await stage(
      defineAgent({
        name: "a",
        model: obedient(),
        instructions: "Lead.",
        roles: { ...roles, lead },
        lessons,
        subagents: [helper],
      }),
    );
    await lessonsOf(s.runtime, s.as("user").caller, "helper").add("Has a peanut allergy.");
    await s.as("user").send({ type: "message", data: { text: 'call helper {"task":"Plan lunch."}' } });
    await s.as("user").item("delegation", "succeeded");
    expect(lastRequest(model).instructions.includes("peanut")).toBe(recalls);
  },
);

test("adding and sharing, repeated with their key, count once and bring nothing back", async () => {
  const { of } = await using({ reviewers: ["lead"] });
  const ann = of("ann");
  const added = await ann.add("Prefers tables.", { key: "a" });
  expect(await ann.add("Prefers tables.", { key: "a" })).toEqual(added);
  await expect(ann.add("Lives in Oslo.", { key: "a" })).rejects.toMatchObject({ code: "key_conflict" });
  const shared = await ann.share(added.id, { key: "s" });
  expect(await ann.share(added.id, { key: "s" })).toEqual(shared);
  await ann.remove(added.id);
  await expect(ann.add("Prefers tables.", { key: "a" })).rejects.toMatchObject({ code: "key_conflict" });
  expect(await ann.list()).toEqual([]);
});
