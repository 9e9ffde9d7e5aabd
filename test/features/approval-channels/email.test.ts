import { once } from "node:events";
import { simpleParser } from "mailparser";
import { SMTPServer } from "smtp-server";
import { emailApprovals } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";
import { callerAt, secret } from "../../server/api.ts";
import { askForPayout, directory } from "./payouts.ts";

const PUBLIC = "https://agents.acme.test";

async function open(approval = {}, { refuseFirst = false, expected = 2 } = {}) {
  const mails = [];
  let refusing = refuseFirst;
  const smtp = new SMTPServer({
    authOptional: true,
    disabledCommands: ["STARTTLS"],
    disableReverseLookup: true,
    onRcptTo(_, __, done) {
      done(refusing ? Object.assign(new Error("Later."), { responseCode: 451 }) : undefined);
      refusing = false;
    },
    onData: (stream, _, done) => void simpleParser(stream).then((mail) => done(mails.push(mail) && null)),
  });
  await once(smtp.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void smtp.close());
  const people = directory();
  const payout = await askForPayout(
    emailApprovals({
      send: `smtp://127.0.0.1:${smtp.server.address().port}`,
      from: "approvals@acme.test",
      secret,
      publicUrl: PUBLIC,
      to: () => [...directory().keys(), "stranger@acme.test", "bob@acme.test, stranger@acme.test"],
      identify: ({ email }) => people.get(email.split(",")[0]),
    }),
    approval,
  );
  await expect.poll(() => payout.s.advance("1s").then(() => mails.length)).toBe(expected);
  const linkOf = (name) =>
    mails
      .find(({ to }) => to.text === `${name}@acme.test`)
      .text.match(/https:\S+/)[0]
      .slice(PUBLIC.length);
  const { get, call } = callerAt(payout.url);
  return { ...payout, people, mails, linkOf, get, decide: (link, form) => call("POST", link, form) };
}

test("each approver gets a link that shows the input, decides only by its form, and works once", async () => {
  const { url, mails, linkOf, get, decide, paid, approvalNow } = await open({ quorum: 2 }, { refuseFirst: true });
  expect(mails.map(({ to }) => to.text).sort()).toEqual(["bob@acme.test", "cat@acme.test"]);
  expect(mails[0].text).not.toMatch(/private-note/);
  const bob = linkOf("bob");
  const page = await get(`${bob}?decision=approve`);
  expect(page.text).toMatch(/1200.*&#60;script&#62;private-note.*Made from:.*private-note/s);
  expect(page.headers.get("referrer-policy")).toBe("no-referrer");
  expect((await decide(bob, "")).status).toBe(400);
  expect((await approvalNow()).view.votes).toEqual([]);

  expect((await decide(bob, "decision=approve")).text).toMatch(/needs another person/);
  for (const again of [await decide(bob, "decision=approve"), await decide(bob, "decision=reject"), await get(bob)])
    expect([again.status, again.text.includes("1200")]).toEqual([409, false]);
  expect((await callerAt(url, bob.split("/").at(-1)).get("/v1/me")).status).toBe(401);

  await decide(linkOf("cat"), "decision=approve");
  await expect.poll(() => paid).toEqual([1200]);
  expect((await approvalNow()).view.votes.map(({ by }) => by)).toEqual(["bob", "cat"]);
});

test("a link stops working when it is changed, when its person is, and when it expires", async () => {
  const { s, people, linkOf, get, decide, approvalNow } = await open();
  const [bob, cat] = [linkOf("bob"), linkOf("cat")];
  const status = async (link) => [(await get(link)).status, (await decide(link, "decision=approve")).status];
  expect(await status(bob.replace(/[^.]+$/, cat.split(".").at(-1)))).toEqual([404, 404]);
  for (const change of [{ roles: [] }, { sub: "successor" }, { tenant: "other" }]) {
    people.set("bob@acme.test", { ...directory().get("bob@acme.test"), ...change });
    expect(await status(bob)).toEqual([403, 403]);
  }
  await s.advance("3d");
  await s.advance("1m");
  expect(await status(cat)).toEqual([403, 403]);
  expect((await approvalNow()).state).toBe("pending");
});

test("a rejection carries its reason, and ends the other links", async () => {
  const { linkOf, get, decide, approvalNow } = await open();
  await decide(linkOf("bob"), "decision=reject&reason=No+receipt");
  expect(await approvalNow()).toMatchObject({ state: "rejected", view: { decidedBy: "bob", reason: "No receipt" } });
  expect((await get(linkOf("cat"))).text).toMatch(/It is over. Rejected/);
});

test("a channel that could not work is refused when the app loads", () => {
  const good = {
    send: "smtp://127.0.0.1",
    from: "a@b",
    secret,
    publicUrl: PUBLIC,
    to: () => [],
    identify: () => undefined,
  };
  const slips = [
    [{ secret: "short" }, /32 or more/],
    [{ identify: undefined }, /identify/],
    [{ publicUrl: "" }, /TROUPE_PUBLIC_URL/],
    [{ send: undefined }, /smtp/],
  ];
  for (const [slip, cause] of slips) expect(() => emailApprovals({ ...good, ...slip })).toThrow(cause);
});

test("an escalation asks the new approvers, and nobody twice", async () => {
  const { s, mails, linkOf, decide, paid } = await open({ escalate: { after: "1d", to: ["supervisor"] } });
  await s.advance("1d");
  await expect.poll(() => mails.slice(2).map(({ to }) => to.text)).toEqual(["dan@acme.test"]);
  await decide(linkOf("dan"), "decision=approve");
  await expect.poll(() => paid).toEqual([1200]);
  expect(mails).toHaveLength(3);
});
