/** What people do about their inboxes, and operators about the attention list. */
import type { ListEntry } from "../../src/agent/engine.ts";
import { setSwitch } from "../../src/index.ts";
import { textOf } from "../../src/testing/promises/history.ts";
import { wasLeftPaused } from "../../src/testing/promises/waiting.ts";
import { ANSWER, inputOf, refsIn } from "./model.ts";
import type { Performance } from "./performance.ts";
import { type Name, PEOPLE } from "./world.ts";

const DECIDERS: readonly Name[] = ["ann", "bob", "wendy", "mia", "max", "meg", "fay", "fred"];

const STAND_INS: readonly Name[] = ["moe", "mona", "finn", "flo"];

interface Waiting {
  readonly who: Name;
  readonly entry: Pick<ListEntry, "agent" | "session" | "item">;
}

export function waitingApprovals(play: Performance, people = DECIDERS): Promise<Waiting[]> {
  return play.runtime.call(async (runtime) => {
    const inboxes = await Promise.all(people.map((who) => runtime.list(PEOPLE[who], "inbox")));
    return inboxes.flatMap(({ entries }, index) => entries.map((entry) => ({ who: people[index], entry })));
  });
}

export async function decide(play: Performance, { who, entry }: Waiting, type: string, amount?: number): Promise<void> {
  const address = play.home(entry.session, entry.agent);
  const client = play.as(who);
  if (play.witness.session(address)?.items.get(entry.item)?.kind === "question") {
    const answer = { type: "answer", item: entry.item, data: { value: ANSWER } };
    await play.attempt(`${who} answers the question in ${play.nameOf(address)}`, () => play.send(who, address, answer));
    return;
  }
  const approval = play.witness.session(address)?.items.get(entry.item)?.links;
  const ticket = play.world.tickets.get(refsIn(textOf(approval))[0]);
  const what = `${approval?.tool} for ${ticket?.ref} in ${play.nameOf(address)}`;
  if (type !== "edit" || !ticket) {
    const decision = type === "approve" ? { type } : { type: "reject", data: {} };
    await play.attempt(`${who} ${decision.type}s ${what}`, () =>
      play.send(who, address, { ...decision, item: entry.item }),
    );
    return;
  }
  // A workflow's step takes what is parsed already.
  const isStep = ["payout", "transfer"].includes(entry.agent);
  const isParsed = play.recipe.schema === "parsed";
  const input = {
    ...inputOf(ticket),
    amount: isStep && isParsed ? amount * 100 : amount,
    ...(isStep && { dueIsDate: isParsed }),
  };
  await play.attempt(`${who} edits ${what} to ${amount}`, () =>
    client.send(address, { type, item: entry.item, data: { input } }),
  );
}

/** Does what the docs tell an operator to do about an entry of the attention list. */
export function applyRemedy(play: Performance, { agent, session, summary }: ListEntry): Promise<boolean> {
  const address = play.home(session, agent);
  const send = (event) =>
    play.attempt(`olga answers "${summary.need}" with ${event.type} in ${play.nameOf(address)}`, () =>
      play.as("olga").send(address, event),
    );
  if (summary.need === "budget") return send({ type: "topUp", data: { turns: 50 } });
  if (summary.need === "failedEvent") return send({ type: "dismissEvent", data: { seq: summary.seq } });
  if (summary.need === "failedRun") return send({ type: "resume" });
  if (agent === "_dead-letters") return Promise.resolve(false);
  if (summary.need !== "unknown") return send({ type: "cancel" });
  const attempts = play.history.actions.filter(
    (action) => action.session === play.witness.session(address) && action.call === summary.item,
  );
  const happened = attempts.some(({ key, outcome }) => outcome === "returned" || play.world.payments.has(key));
  return send({ type: "resolve", item: summary.item, data: { outcome: happened ? "succeeded" : "failed" } });
}

export function turnSwitch(play: Performance, agent: string, on: boolean): Promise<boolean> {
  for (const outage of play.outages) if (on && outage.agent === agent) outage.until ??= play.witness.now();
  return play.attempt(`olga switches ${agent} ${on ? "on" : "off"}`, async () => {
    await play.runtime.call((runtime) => setSwitch(runtime, PEOPLE.olga, { agent, on }));
    if (!on) play.outages.push({ agent, from: play.witness.now() });
  });
}

export async function switchAllOn(play: Performance): Promise<void> {
  for (const outage of play.outages) if (outage.until === undefined) await turnSwitch(play, outage.agent, true);
}

/** Everyone does the first thing that waits for them. It returns false if there was nothing to do. */
export async function helpOnce(play: Performance): Promise<boolean> {
  const before = play.history.requests.filter(({ accepted }) => accepted).length;
  const voted = new Set<string>();
  for (const waiting of await waitingApprovals(play, [...DECIDERS, ...STAND_INS])) {
    const key = textOf([waiting.entry.session, waiting.entry.item]);
    if (!voted.has(key)) await decide(play, waiting, "approve");
    voted.add(key);
  }
  for (const session of play.sessions()) {
    if (!wasLeftPaused(play.history, session)) continue;
    await play.attempt(`olga resumes ${play.nameOf(session.address)}`, () =>
      play.as("olga").send(session.address, { type: "resume" }),
    );
  }
  for (const entry of await play.as("olga").list("attention")) await applyRemedy(play, entry);
  return play.history.requests.filter(({ accepted }) => accepted).length > before;
}
