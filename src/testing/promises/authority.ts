/** Promise 8: an action has the authority of whoever asked for it, and a child has none but its parent's. */
import { appAt, policyAnswers, rolesReaching } from "./definitions.ts";
import {
  type Action,
  accepted,
  beganAt,
  describeAction,
  describeSession,
  type History,
  lineage,
  proposingTurn,
  rootOf,
  type Session,
  type Violation,
} from "./history.ts";
import { answeredBy, asksForWork, requestersOf } from "./requesters.ts";

export function* checkAuthority(history: History): Generator<Violation> {
  for (const action of history.actions) {
    for (const [rule, what] of [...identityFaults(history, action), ...controlFaults(history, action)])
      yield { promise: 8, rule, detail: `${describeAction(action)} ${what}.` };
  }
  for (const session of history.sessions) {
    for (const { by, event, sentAt } of accepted(history, session, "removeMember")) {
      const isGuest = rolesReaching(history, { ...by, sub: "" }, session, sentAt).length === 0;
      if (isGuest && by.sub !== session.starter.sub && (event.data as { sub: string }).sub === session.starter.sub)
        yield {
          promise: 8,
          rule: "a guest removed the starter",
          detail: `${by.sub} removed ${session.starter.sub} from ${describeSession(session)}.`,
        };
    }
  }
}

type Fault = readonly [rule: string, what: string];

function* identityFaults(history: History, action: Action): Generator<Fault> {
  const { session, call, caller } = action;
  const [root, began] = [rootOf(session), beganAt(action)];
  const turn = proposingTurn(session, call);
  const asks = turn
    ? answeredBy(history, session, turn).filter((request) => asksForWork(history, session, request))
    : [];
  const askers = [...new Set(asks.map(({ by }) => by.sub))];
  if (!session.parent && askers.length > 1)
    yield ["one turn answered several people", `answers ${askers.join(" and ")} at once`];
  const message = asks.find(({ event }) => event.type === "message");
  const hasQuestion = [...session.items.values()].some(({ kind }) => kind === "question");
  if (session.parent && message?.session && !hasQuestion)
    yield ["a child took work from a person", `answers a message from ${message.by.sub}, not from its parent`];
  if (!caller || caller.system) return;

  const requesters = requestersOf(history, session, call);
  if (!requesters.includes(caller.sub))
    yield [
      `an action ${root.isFork ? "in a fork " : ""}ran as another person`,
      `was asked for by ${requesters.join(" or ")}, and ran as ${caller.sub}`,
    ];
  if (
    policyAnswers(history, action).some(
      (answer) => answer === "deny" || (typeof answer === "object" && "deny" in answer),
    )
  )
    yield ["an action ran against the policy", `ran although the policy denies it to ${caller.sub}`];

  // A removal that was not yet acknowledged may have come after the start.
  const racing = accepted(history, root, "removeMember").find(
    ({ sentAt, answeredAt }) => sentAt < began && answeredAt > began,
  );
  const reaches = rolesReaching(history, caller, root, racing?.sentAt ?? began, began).length > 0;
  const isOwnSession = caller.roles.length === 0 && caller.sub === root.starter.sub;
  if (!reaches && !isOwnSession && !root.isFork)
    yield [
      "an action ran for someone who does not reach the session",
      `ran as ${caller.sub}, who does not reach that session`,
    ];
}

function* controlFaults(history: History, action: Action): Generator<Fault> {
  const { session, startedAt, effect } = action;
  const root = rootOf(session);
  if (root.isFork && effect !== "read") yield ["a fork acted", "ran in a fork"];
  if (!session.parent && !isListed(history, session))
    yield ["a child was started directly", "ran in a child that has no parent"];
  if (startedAt === undefined) return;
  // Word of a pause may reach a child just after it has handed work on. What matters is that nothing below it acts.
  for (const ancestor of action.tool ? lineage(session) : [session]) {
    const where = ancestor === session ? "its session" : "an ancestor";
    if (isPaused(history, ancestor, startedAt))
      yield [`an action started while ${where} was paused`, `started while ${where} was paused`];
    const { closedAt = startedAt } = ancestor.parent?.delegation ?? {};
    if (closedAt < startedAt && action.tool)
      yield ["a child acted after its parent had its outcome", "started after the delegation had ended"];
  }
}

/** Whether a person's pause was acknowledged before this moment, and nobody had asked to end it. */
function isPaused(history: History, session: Session, moment: number): boolean {
  const pause = accepted(history, session, "pause").findLast(({ answeredAt }) => answeredAt < moment);
  const ends = lineage(session).flatMap((above) => accepted(history, above, "resume", "cancel"));
  return pause !== undefined && !ends.some(({ sentAt, answeredAt }) => answeredAt > pause.sentAt && sentAt < moment);
}

function isListed(history: History, { address, createdAt }: Session): boolean {
  const { config } = appAt(history, createdAt);
  const listed = [...(config?.agents ?? []), ...(config?.extensions ?? []).flatMap(({ agents = [] }) => agents)];
  return !config || listed.some(({ name }) => name === address.agent);
}
