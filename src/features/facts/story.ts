/** An explanation as lines of text, oldest first. */
import type { Explanation, Fact, JudgementFact, StateChange } from "./fact.ts";

const EXCERPT_LENGTH = 160;
/** Within one step, the order in which things come about. */
const ORDER = ["knowledge", "run", "turn", "reasoning", "policyDecision", "approval", "toolCall", "item", "feedback"];

/** Rows of a mark for the fact asked about, who vouches, the id, the kind and what it says. */
export function storyOf({ id: asked, facts }: Explanation): string[][] {
  const home = asked.slice(0, asked.lastIndexOf("/") + 1);
  const short = (id: string): string => (id.startsWith(home) ? id.slice(home.length) : id);
  return facts.toSorted(byTime).flatMap((fact) => {
    const [first = "", ...rest] = linesOf(fact, short);
    const mark = fact.id === asked ? ">" : "";
    return [[mark, fact.fact, short(fact.id), fact.kind, first], ...rest.map((line) => ["", "", "", "", line])];
  });
}

/** A call and an approval take their place when they were settled, which is after what allowed them. */
function byTime(a: Fact, b: Fact): number {
  const moment = (fact: Fact): { at?: number; seq?: number } =>
    ("history" in fact.detail && fact.detail.history.at(-1)) || fact;
  const rank = (fact: Fact): number =>
    fact.kind === "knowledge" && ["result", "update"].includes(fact.detail.source)
      ? ORDER.length
      : ORDER.indexOf(fact.kind === "policyDecision" && fact.detail.when === "starting" ? "toolCall" : fact.kind);
  const [first, second] = [moment(a), moment(b)];
  const late = (fact: Fact): number => (fact.kind === "turn" ? ORDER.length + 1 : rank(fact));
  return (first.at ?? 0) - (second.at ?? 0) || (first.seq ?? 0) - (second.seq ?? 0) || late(a) - late(b);
}

function linesOf(fact: Fact, short: (id: string) => string): string[] {
  switch (fact.kind) {
    case "run":
      return [words("trigger:", fact.detail.trigger, fact.detail.triggerName, `for ${fact.detail.for}`)];
    case "turn":
      return [fact.detail.model ? `called ${fact.detail.model}` : "no reply"];
    case "knowledge": {
      const { source, name, from } = fact.detail;
      return [words(source, name && `of ${name}`, from && `from ${from}`, excerpt(fact.content?.text))];
    }
    case "reasoning":
      return reasoningLines(fact, short);
    case "policyDecision": {
      const { policy, verdict, when, rule, approvers } = fact.detail;
      const needs = when === "starting" ? "allow, given the" : "needs";
      const said = verdict === "approval" ? `${needs} approval from ${approvers?.join(", ")}` : verdict;
      const reason = excerpt(fact.content?.error ?? fact.content?.reason);
      return [words(`${policy} policy, when ${when}: ${said}`, rule && `(${rule})`, reason)];
    }
    case "approval": {
      const { tool, state, votes, decidedBy, fact: event } = fact.detail;
      const by = decidedBy ?? event?.type ?? votes.map((vote) => vote.by).join(", ");
      return [words(`${tool}: ${state}`, by && `by ${by}`, excerpt(fact.content?.reason))];
    }
    case "toolCall": {
      const { tool, history, credentials = [], environment, sandboxes = [] } = fact.detail;
      return [
        words(tool, excerpt(fact.content?.input), fact.detail.for && `for ${fact.detail.for}`),
        words(path(history), excerpt(fact.content?.error)),
        ...credentials.map(
          ({ name, scope, of }) => `with the ${of}'s ${name} (${scope}) in ${environment?.id} (${environment?.trust})`,
        ),
        ...sandboxes.map(({ id, provider, trust }) => `in ${provider} sandbox ${id} (${trust})`),
      ];
    }
    case "artifact":
      return [words(excerpt(fact.content?.name), `${fact.detail.mediaType}, ${fact.detail.size} bytes`)];
    case "feedback":
      return [words(`${fact.detail.tool}:`, path(fact.detail.history), excerpt(fact.content?.report))];
    case "item":
      return [`${fact.detail.kind}: ${path(fact.detail.history)}`];
    default:
      return [words(fact.detail.name, fact.detail.version && `version ${fact.detail.version}`)];
  }
}

function reasoningLines({ detail, content }: JudgementFact, short: (id: string) => string): string[] {
  const { saw, cited, unsupported } = detail;
  const stated = (content?.judgements ?? []).flatMap(({ goal, evidence, conclusion }) => [
    `goal: ${excerpt(goal)}`,
    ...evidence.map(
      ({ quote, foundIn }) =>
        `evidence: ${excerpt(quote)} ${foundIn ? `in ${short(foundIn)}` : "NOT in what it had seen"}`,
    ),
    `conclusion: ${excerpt(conclusion)}`,
  ]);
  return [
    words(
      `had seen positions ${saw.from} to ${saw.upTo};`,
      cited.length > 0 ? `cited ${cited.map(short).join(", ")}` : "cited nothing",
      unsupported > 0 && `and ${unsupported} that it had not seen`,
    ),
    ...stated,
    ...(content?.rationale ? [`rationale: ${excerpt(content.rationale)}`] : []),
    ...(content?.text ? [`said: ${excerpt(content.text)}`] : []),
  ];
}

function path(history: readonly StateChange[]): string {
  return history.map(({ state, event, by }) => (by ? `${state} (${event} by ${by})` : state)).join(" -> ");
}

function excerpt(value: unknown): string | undefined {
  if (value === undefined) return undefined;
  const text = typeof value === "string" ? (/^[{[]/.test(value) ? value : `"${value}"`) : JSON.stringify(value);
  return text.length > EXCERPT_LENGTH ? `${text.slice(0, EXCERPT_LENGTH)}...` : text;
}

function words(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(" ");
}
