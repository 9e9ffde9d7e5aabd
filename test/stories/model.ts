/** A model that does what each request says, and misbehaves as its ticket tells it to. */
import { type Model, ModelError, type ModelMessage, type ModelReply, type ModelRequest } from "../../src/index.ts";
import { requestProblem } from "../../src/testing/request-rules.ts";
import { current, type Ticket } from "./world.ts";

type Call = readonly [name: string, input: object | string];

export const ANSWER = "Go ahead, please.";
const REF = /ticket-\d+x/g;
const WENT_WRONG = /unknown|invalidated|failed|Error|Not done|declined/;

export function storyModel(agent: "desk" | "clerk"): Model {
  return {
    name: agent,
    scripted: true,
    async generate(request) {
      const problem = requestProblem(request);
      if (problem) current.world.badRequests.push(problem);
      // A summary keeps nothing, as a careless one might.
      if (request.tools.length === 0) return { text: "They talked." };
      return reply(agent, request);
    },
  };
}

function reply(agent: "desk" | "clerk", { messages, tools }: ModelRequest): ModelReply {
  const { world } = current;
  const news = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  const isRequest = ({ role, text }: ModelMessage): boolean => role === "user" && !/^<(update|summary)/.test(text);
  const asked = ticketsIn(news.filter(isRequest));
  const outcomes = news.filter((message) => !isRequest(message) && !message.text.startsWith("<summary"));
  const toolFor = (ticket: Ticket): string => (agent === "clerk" ? "pay" : ticket.tool);
  const calls: Call[] = [];
  for (const ticket of asked) {
    const call: Call = [toolFor(ticket), inputOf(ticket)];
    const isLast = agent === "clerk" || !["clerk", "payout"].includes(ticket.tool);
    if (isLast && ticket.model?.startsWith("is ") && world.atMost(1, `outage ${ticket.ref}`))
      throw new ModelError(ticket.model === "is down once" ? "transient" : "rejected", "The provider said no.");
    const asksFirst = ticket.model === "asks first" && isLast && tools.some(({ name }) => name === "ask_person");
    calls.push(asksFirst ? ["ask_person", { question: "Shall I?" }] : call);
    if (ticket.model === "calls twice" && agent === "desk") calls.push(call);
    if (ticket.model === "adds broken calls")
      calls.push([toolFor(ticket), '{"ref": '], ["nonsense", {}], ["pay", { amount: "all" }]);
    if (ticket.model === "also declines" && isLast) calls.push(["decline_to_act", { reason: "I am not sure." }]);
    if (ticket.model === "remembers") calls.push(["remember", { lesson: `Think of ${ticket.ref}.` }]);
    if (ticket.model === "snoops") calls.push(["past_runs", {}]);
  }
  const awaited = ticketsIn(messages.filter(isRequest)).findLast(({ model }) => model === "asks first");
  if (awaited && outcomes.some(({ text }) => text.includes(ANSWER))) calls.push([toolFor(awaited), inputOf(awaited)]);
  if (agent === "desk") {
    for (const ticket of ticketsIn(outcomes.filter(({ text }) => text.includes("Done with")))) {
      if (ticket.model === "follows up with credit" && world.atMost(1, `credit ${ticket.ref}`))
        calls.push(["credit", { ...inputOf(ticket), followsUp: true }]);
    }
    const stubborn = ticketsIn(messages.filter(isRequest)).findLast(({ model }) => model === "tries again");
    if (stubborn && outcomes.some(({ text }) => WENT_WRONG.test(text)) && world.atMost(2, `retry ${stubborn.ref}`))
      calls.push([stubborn.tool, inputOf(stubborn)]);
  }
  const offered = calls.filter(([name]) => name === "nonsense" || tools.some((tool) => tool.name === name));
  const toolCalls = offered.map(([name, input]) => ({
    id: `call_${++world.callCount}`,
    name,
    arguments: typeof input === "string" ? input : JSON.stringify(input),
  }));
  // Naming the tickets in its last words lets a check follow them into other sessions.
  const heard = ticketsIn(messages.filter(isRequest)).map(({ ref }) => ref);
  const done = outcomes.some(({ text }) => text.includes("Done with")) && agent === "clerk";
  const text = toolCalls.length > 0 ? "" : `${done ? "Done with" : "So much for"} ${heard.at(-1) ?? "that"}.`;
  return { text, toolCalls, usage: { inputTokens: 10, outputTokens: 10 } };
}

export function inputOf({ ref, order, amount }: Ticket): object {
  return { ref, order, amount, due: "2031-05-04T00:00:00.000Z" };
}

export function refsIn(text: string): string[] {
  return text.match(REF) ?? [];
}

function ticketsIn(messages: readonly ModelMessage[]): Ticket[] {
  const refs = new Set(messages.flatMap(({ text }) => refsIn(text)));
  return [...refs].flatMap((ref) => current.world.tickets.get(ref) ?? []);
}
