/** Works out who asked for a call, from what its model was answering. It never reads whom the runtime says it acts for. */
import type { Caller } from "../../agent/engine.ts";
import { configAt } from "./definitions.ts";
import { accepted, type History, proposingTurn, type Request, type Session, type Turn } from "./history.ts";
import { conveys, newMessages } from "./model-input.ts";

/** Those for whom a call may act. There are several only if its turn followed up on several people's work. */
export function requestersOf(history: History, session: Session, call: string | undefined): string[] {
  if (session.parent) return requestersOf(history, session.parent.session, session.parent.delegation.links.call);
  const turn = proposingTurn(session, call);
  return turn ? requestersOfTurn(history, session, turn) : [starterOf(history, session)];
}

/** The messages and events that a turn answers. One that the model is told has been withdrawn is not among them. */
export function answeredBy(history: History, session: Session, turn: Turn): Request[] {
  const candidates = history.requests.filter(
    (request) => request.accepted && request.sentAt < turn.at && (request.session ?? session) === session,
  );
  const news = newMessages(turn);
  const withdrawnUpTo = news.findLastIndex(({ text }) =>
    /^<update\b(?! item).*(cancelled|removed|withdrawn)/s.test(text),
  );
  return news
    .slice(withdrawnUpTo + 1)
    .flatMap((message) => candidates.findLast((request) => conveys(message, request)) ?? []);
}

/** A message, or an event from a role that may chat or start, asks for something. Any other event is a fact. */
export function asksForWork(history: History, session: Session, { by, event, sentAt }: Request): boolean {
  const roles = configAt(history, session, sentAt).roles;
  const mayAsk = (role: string): boolean =>
    roles ? Boolean(roles[role]?.chat || roles[role]?.start) : role === "user";
  return event.type === "message" || by.roles.some(mayAsk);
}

/** Everyone whom `notRequester` bars from approving a call: also the sender of a fact that led to it, at any level. */
export function barredFrom(history: History, session: Session, call: string | undefined): Caller[] {
  const turn = proposingTurn(session, call);
  const own = turn ? answeredBy(history, session, turn).map(({ by }) => by) : [];
  const { parent } = session;
  return parent ? [...own, ...barredFrom(history, parent.session, parent.delegation.links.call)] : own;
}

function requestersOfTurn(history: History, session: Session, turn: Turn): string[] {
  const asks = answeredBy(history, session, turn).filter((request) => asksForWork(history, session, request));
  if (asks.length > 0) return [...new Set(asks.map(({ by }) => by.sub))];

  const earlier = session.turns.filter(({ at, id, hasTools }) => at < turn.at && id !== turn.id && hasTools);
  const previous = earlier.findLast(({ called }) => called);
  const news = newMessages(turn);
  const requesters = new Set<string>();
  // Results follow the reply that made the calls. A turn with nothing new repeats one that failed.
  const followed = news.some(({ role }) => role === "tool")
    ? earlier.findLast(({ called }) => called?.length)
    : undefined;
  for (const cause of [followed, earlier.at(-1)?.called ? undefined : earlier.at(-1)])
    for (const sub of cause ? requestersOfTurn(history, session, cause) : []) requesters.add(sub);
  const hasOtherNews = news.some(({ role, text }) => role === "user" && !text.startsWith("<update"));
  for (const item of session.items.values()) {
    if (item.createdAt > turn.at) break;
    const isNamed = news.some(({ text }) => text.startsWith(`<update item="${item.id}"`));
    const wasOpen = (item.closedAt ?? Number.POSITIVE_INFINITY) > (previous?.at ?? 0);
    if (!isNamed && !(hasOtherNews && wasOpen && (item.kind === "toolCall" || item.kind === "delegation"))) continue;
    for (const sub of requestersOf(history, session, item.links.call ?? item.id)) requesters.add(sub);
  }
  // A guardrail may have rewritten a message past recognition, but its tag still names the sender.
  for (const message of news) {
    const sender = /^<message from="([^"]*)"/.exec(message.text)?.[1];
    if (sender && !history.requests.some((request) => conveys(message, request))) requesters.add(sender);
  }
  if (hasOtherNews || requesters.size === 0) requesters.add(starterOf(history, session));
  // What no recorded request explains, such as a schedule's instruction, is the work of one of the agent's triggers.
  if (news.some(({ text }) => /^<(instruction|data)\b/.test(text))) {
    for (const [name, trigger] of Object.entries(configAt(history, session, turn.at).triggers ?? {}))
      requesters.add(trigger?.runAs?.sub ?? `trigger:${session.address.agent}.${name}`);
  }
  return [...requesters];
}

function starterOf(history: History, session: Session): string {
  return (accepted(history, session, "fork")[0]?.by ?? session.starter).sub;
}
