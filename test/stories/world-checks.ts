/** Checks that need to know this app: what its values mean, what its tickets are, and what its till did. */
import {
  describeAction,
  describeSession,
  lineage,
  proposingTurn,
  rootOf,
  stateAt,
  textOf,
  type Violation,
} from "../../src/testing/promises/history.ts";
import { SCHEDULED_REF } from "./app.ts";
import { refsIn } from "./model.ts";
import type { Performance } from "./performance.ts";
import { TOKEN_PREFIX } from "./world.ts";

export function checkWorld(play: Performance): Violation[] {
  return [checkValues, checkIdentities, checkTickets, checkEndings, checkHolds, checkTill].flatMap((check) => [
    ...check(play),
  ]);
}

function* checkValues({ history, recipe, world, lines }: Performance): Generator<Violation> {
  for (const action of history.actions) {
    if (action.name !== "pay") continue;
    const { ref, amount, due, dueIsDate } = action.input;
    const unit = recipe.schema === "parsed" ? 100 : 1;
    const broken = (rule: string): Violation => ({ promise: 9, rule, detail: `${describeAction(action)}: ${rule}.` });
    const edits = history.requests.filter(
      ({ accepted, event }) => accepted && event.type === "edit" && event.data.input.ref === ref,
    );
    const written = [world.tickets.get(ref)?.amount, ...(edits.length > 0 ? [6, 60] : [])];
    if (!written.includes(amount / unit)) yield broken("the amount was not parsed exactly once");
    if (unit === 100 && !(due instanceof Date || dueIsDate)) yield broken("a date arrived as text");
    const signed = history.requests.findLast(
      ({ session, shown, accepted }) => accepted && session === action.session && shown?.tool === "sign",
    );
    const isEdited = edits.some(({ session }) => session === action.session);
    if (signed && !isEdited && signed.shown.input.amount !== amount)
      yield broken("a workflow paid another amount than was signed");
  }
  for (const problem of world.badRequests)
    yield { promise: 10, rule: "a provider would refuse a request", detail: problem };
  // Only a crash or a timeout can part a result from its call.
  const lost = history.actions.find(
    ({ session, call, outcome }) =>
      outcome === "returned" && session.items.get(call)?.states.some(({ state }) => state === "unknown"),
  );
  const wasDisturbed = history.deploys.length > 1 || lines.some((line) => line.endsWith(" pass"));
  if (lost && !wasDisturbed && world.tickets.get(lost.input.ref)?.bank === "returns a BigInt")
    yield {
      promise: 4,
      rule: "a result made its action unknown",
      detail: `${describeAction(lost)} returned normally, and became unknown.`,
    };
}

function* checkIdentities({ history, world }: Performance): Generator<Violation> {
  for (const { caller, token } of world.credentialUses) {
    if (token !== TOKEN_PREFIX + caller)
      yield {
        promise: 8,
        rule: "a call had another person's credential",
        detail: `A call for ${caller} used ${token}.`,
      };
  }
  for (const action of history.actions) {
    const by = world.tickets.get(action.input?.ref)?.by;
    if (!action.input?.followsUp || action.caller.sub === by || rootOf(action.session).isFork) continue;
    // After a cancel, a late result is only put on record, and the model reads it in whichever turn comes next.
    if (
      history.requests.some(({ accepted, event, sentAt }) => accepted && event.type === "cancel" && sentAt < action.at)
    )
      continue;
    yield {
      promise: 8,
      rule: "a result's follow-up ran as another person",
      detail: `${describeAction(action)} follows up on the request of ${by}, and ran as ${action.caller.sub}.`,
    };
  }
}

/** A ticket may reach a model in another tree only through its own person's lessons, or a schedule's past runs. */
function* checkTickets({ history, world }: Performance): Generator<Violation> {
  const firstSeenIn = new Map();
  const turns = history.sessions.flatMap((session) =>
    rootOf(session).isFork ? [] : session.turns.map((turn) => ({ session, turn })),
  );
  for (const { session, turn } of turns.sort((a, b) => a.turn.at - b.turn.at)) {
    const root = rootOf(session);
    for (const ref of new Set(refsIn(turn.instructions + turn.messages.map(({ text }) => text).join()))) {
      if (!firstSeenIn.has(ref)) firstSeenIn.set(ref, root);
      if (ref === SCHEDULED_REF || firstSeenIn.get(ref) === root) continue;
      const { by } = world.tickets.get(ref);
      const spoke = history.requests.some((request) => request.session === root && request.by.sub === by);
      if (!spoke)
        yield {
          promise: 5,
          rule: "a request reached another sender's session",
          detail: `The model of ${describeSession(session)} was shown ${ref}, which ${by} sent elsewhere.`,
        };
    }
  }
  for (const { by, session, text } of history.readings) {
    if (
      session?.address.session !== "bobs" ||
      by.roles[0] !== "customer" ||
      !text.includes(SCHEDULED_REF) ||
      session.starter.sub !== by.sub
    )
      continue;
    yield {
      promise: 5,
      rule: "a person took a schedule's session first",
      detail: `${by.sub} read the answer of a manager's scheduled run.`,
    };
  }
}

/** An ending stands only if the model had seen the outcome of every call. */
function* checkEndings({ history }: Performance): Generator<Violation> {
  for (const action of history.actions) {
    const { session, call } = action;
    const turn = proposingTurn(session, call);
    const isLast = turn?.called?.includes("decline_to_act") && turn === session.turns.at(-1);
    if (isLast && stateAt(session.parent?.delegation, Infinity) === "declined")
      yield {
        promise: 4,
        rule: "a child acted and was said to have declined",
        detail: `${describeAction(action)} ran, and the parent was told that the child declined to act.`,
      };
  }
}

/** A pause and a switched-off agent hold work. They never fail it. */
function* checkHolds({ history, outages }: Performance): Generator<Violation> {
  for (const action of history.actions) {
    // A switch is read when a call sets off for its worker, so one that is on its way may still start.
    const setOffAt = action.session.items.get(action.call)?.states.find(({ state }) => state === "running")?.at ?? 0;
    const outage = outages.find(
      ({ agent, from, until = Infinity }) =>
        from < setOffAt && action.at < until && lineage(action.session).some(({ address }) => address.agent === agent),
    );
    if (outage && action.tool && action.effect !== "read")
      yield {
        promise: 8,
        rule: "an action started under an agent that was off",
        detail: `${describeAction(action)} ran while ${outage.agent} was switched off.`,
      };
  }
  for (const session of history.sessions) {
    const told = session.turns
      .flatMap(({ messages }) => messages)
      .find(({ text }) => /Error: .*(is paused|switched off)/.test(text));
    if (told && !rootOf(session).isFork)
      yield {
        promise: 10,
        rule: "a pause or a switch failed a call",
        detail: `The model of ${describeSession(session)} was told: ${told.text}`,
      };
  }
}

function* checkTill({ history, world }: Performance): Generator<Violation> {
  for (const { event, refusal } of history.requests) {
    if (event.type !== "sale") continue;
    const times = [world.charges, world.bookings].map((ids) => ids.filter((id) => id === event.data.id).length);
    if (Math.max(...times) > (refusal ? 0 : 1))
      yield {
        promise: 1,
        rule: "a refused event left something behind",
        detail: `${event.data.id} was answered with ${refusal ?? "success"}; charges and bookings: ${textOf(times)}.`,
      };
  }
}
