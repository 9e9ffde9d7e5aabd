/** Promise 9: what was approved is what runs: that input, once, under the rule in force when it starts. */
import { isDeepStrictEqual } from "node:util";
import { toMs } from "../../agent/engine.ts";
import { type Requirement, requirements, rolesReaching } from "./definitions.ts";
import {
  type Action,
  accepted,
  describeAction,
  type History,
  type Request,
  textOf,
  type Violation,
} from "./history.ts";
import { barredFrom } from "./requesters.ts";

export function* checkApprovals(history: History): Generator<Violation> {
  for (const action of history.actions) {
    const first = history.actions.find(
      ({ session, call }) => session === action.session && call === action.call,
    ) as Action;
    if (action.tool && !isDeepStrictEqual(first.input, action.input)) {
      const detail = `${describeAction(action)} was first tried with ${textOf(first.input)}.`;
      yield { promise: 9, rule: "a retry had another input", detail };
    }
    for (const requirement of requirements(history, action)) {
      const shortfall = shortfallOf(history, action, requirement);
      if (shortfall) yield { promise: 9, rule: shortfall.rule, detail: `${describeAction(action)} ${shortfall.what}.` };
    }
  }
}

/** Strikes out, test by test, the votes that cannot count, and names the first test after which too few are left. */
function shortfallOf(
  history: History,
  action: Action,
  { rule, step }: Requirement,
): { rule: string; what: string } | undefined {
  const { session, call, startedAt = action.at } = action;
  const decisions = (type: string): Request[] =>
    accepted(history, session, type).filter(
      ({ shown, sentAt }) => sentAt < startedAt && (step === undefined ? shown?.call === call : shown?.tool === step),
    );
  const barred = [...barredFrom(history, session, call), ...decisions("edit").map(({ by }) => by), action.caller];
  // An approval step has a call of its own, which the votes name.
  const askedAtMs = session.items.get(decisions("approve")[0]?.shown?.call ?? call)?.createdAtMs ?? 0;
  const escalatesAtMs = askedAtMs + (rule.escalate ? toMs(rule.escalate.after, "`after`") : 0);
  const tests: Record<string, (vote: Request) => boolean> = {
    "with too few votes": () => true,
    "on votes of people who may not decide": ({ by, sentAt, sentAtMs, answeredAt }) =>
      rolesReaching(history, by, session, sentAt, answeredAt).some(
        (role) => rule.from.includes(role) || (sentAtMs >= escalatesAtMs && rule.escalate?.to.includes(role)),
      ),
    "with another input than was approved": ({ shown }) =>
      step !== undefined ||
      action.input === undefined ||
      isDeepStrictEqual(shown?.input, JSON.parse(textOf(action.input))),
    "on the vote of whoever asked for it": ({ by }) =>
      !rule.notRequester || !barred.some((person) => person?.sub === by.sub),
    "on a vote after the deadline": (vote) => vote.sentAtMs <= deadlineOf(action, vote),
  };
  const cast = decisions("approve");
  let votes = cast;
  for (const [fault, counts] of Object.entries(tests)) {
    votes = votes.filter(counts);
    if (new Set(votes.map(({ by }) => by.sub)).size >= (rule.quorum ?? 1)) continue;
    const given = cast.map(({ by, shown }) => `${by.sub} approved ${textOf(shown?.input)}`).join("; ");
    return {
      rule: `an action ran ${fault}`,
      what: `needs ${rule.quorum ?? 1} of [${rule.from}], and ran ${fault}: ${given || "nobody voted"}`,
    };
  }
  const rejection = step === undefined && decisions("reject").find(({ answeredAt }) => answeredAt < startedAt);
  return rejection
    ? { rule: "a rejected action ran", what: `ran although ${rejection.by.sub} rejected it` }
    : undefined;
}

/** Neither an edit nor a deploy buys time, so the first deadline that these approvers were given for the call holds. */
function deadlineOf({ session }: Action, { event }: Request): number {
  const voted = session.items.get(event.item ?? "")?.links;
  const alike = [...session.items.values()].filter(
    ({ kind, links }) => kind === "approval" && links.call === voted?.call && links.askedBy === voted?.askedBy,
  );
  return Math.min(...alike.map(({ links }) => links.expiresAt ?? Number.POSITIVE_INFINITY));
}
