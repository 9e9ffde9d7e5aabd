/** Promise 3: no action starts after a fact that invalidates it and that the proposing model had not seen. */
import { answerOr, configAt, type Requirement, requirements, rolesReaching } from "./definitions.ts";
import {
  type Action,
  accepted,
  describeAction,
  type History,
  lineage,
  type Moment,
  proposingTurn,
  type Request,
  type Session,
  textOf,
  type Violation,
} from "./history.ts";
import { conveys } from "./model-input.ts";

export function* checkStaleFacts(history: History): Generator<Violation> {
  for (const action of history.actions) {
    for (const requirement of requirements(history, action)) {
      const fact = history.requests.find(
        (request) =>
          request.accepted &&
          request.answeredAt < (action.startedAt ?? 0) &&
          reaches(history, request, action) &&
          invalidates(history, request, requirement, action) &&
          !wasDismissed(history, request, action) &&
          !wasSeen(request, action.session, action.call),
      );
      if (!fact) continue;
      const route = fact.topic ? "on its topic" : fact.session === action.session ? "in its session" : "in an ancestor";
      yield {
        promise: 3,
        rule: `an action started after an unseen fact ${route}`,
        detail: `${describeAction(action)} started after ${fact.event.type} ${textOf(fact.event.data)}, which no proposing model had been shown.`,
      };
    }
  }
}

function reaches(history: History, fact: Request, action: Action): boolean {
  if (fact.topic === undefined) return lineage(action.session).some((session) => session === fact.session);
  const topics = answerOr([], () => action.tool?.topics?.(action.input) ?? []);
  const senders = configAt(history, action.session, fact.sentAt).events?.[fact.event.type]?.from ?? [];
  const maySend = rolesReaching(history, fact.by, action.session, action.at).some((role) => senders.includes(role));
  return maySend && topics.includes(fact.topic) && fact.sentAt > rootRunBeganAt(action.session, action.call);
}

function invalidates(history: History, { event }: Request, { rule, step }: Requirement, action: Action): boolean {
  const vote = history.requests.findLast(({ session, shown }) => session === action.session && shown?.tool === step);
  const input = step === undefined ? action.input : vote?.shown?.input;
  return (rule.invalidatedBy ?? []).some((invalidation) =>
    typeof invalidation === "string"
      ? invalidation === event.type
      : invalidation.event === event.type && answerOr(true, () => invalidation.when(event.data as never, input)),
  );
}

/** An operator who dismisses an event whose handler failed has decided that it does not count. */
function wasDismissed(history: History, fact: Request, action: Action): boolean {
  const dismissals = lineage(action.session).flatMap((session) => accepted(history, session, "dismissEvent"));
  return dismissals.some(({ sentAt }) => sentAt > fact.sentAt && sentAt < action.at);
}

/** A fact is seen once any model on the way down to the call was shown it, by the time that it passed the work on. */
function wasSeen(fact: Request, session: Session, call: string | undefined): boolean {
  const proposing = proposingTurn(session, call);
  const answered = session.turns.filter(
    (turn) => turn.hasTools && turn.called && turn.at > fact.sentAt && turn.at <= (proposing?.at ?? 0),
  );
  if (answered.some(({ messages }) => messages.some((message) => conveys(message, fact)))) return true;
  const { parent } = session;
  return parent !== undefined && wasSeen(fact, parent.session, parent.delegation.links.call);
}

/** A topic is read from the start of the run at the root of the tree. */
function rootRunBeganAt(session: Session, call: string | undefined): Moment {
  if (session.parent) return rootRunBeganAt(session.parent.session, session.parent.delegation.links.call);
  const proposing = proposingTurn(session, call);
  return session.turns.find(({ run }) => run === proposing?.run)?.at ?? session.createdAt;
}
