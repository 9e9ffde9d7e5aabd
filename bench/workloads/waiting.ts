import { drive, median, timingOf } from "../load/callers.ts";
import { type Call, Connection, succeed } from "../load/connection.ts";
import { type Session, sessionOf, signToken, textOf } from "../load/users.ts";
import { sum } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import type { Measurement } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { eventCall, messageCall, viewOf } from "../systems/troupe-calls.ts";
import { ITEM_BYTES } from "./sessions.ts";

const ANSWERED = 200;
const staff = await signToken("approver", "staff");

const opening = (agent: string, session: Session): Call =>
  agent === "gated"
    ? messageCall(agent, session, textOf(ITEM_BYTES))
    : eventCall(agent, session, { type: "message", data: { text: textOf(ITEM_BYTES) } });

/** Creates sessions `from` up to `to`. Memory is the median over the last fifth of that load, not a lucky moment. */
async function fill(
  troupe: Troupe,
  agent: string,
  from: number,
  to: number,
): Promise<{ createdPerSecond: number; residentBytes: number }> {
  const samples: number[] = [];
  const every = Math.ceil((to - from) / 250);
  const { perSecond } = await drive(troupe.ports, 256, { operations: to - from }, (connection, index) => {
    if (index % every === 0) samples.push(troupe.residentBytes);
    return succeed(connection, opening(agent, sessionOf(agent, from + index)));
  });
  return { createdPerSecond: perSecond, residentBytes: median(samples.slice(Math.floor(samples.length * 0.8))) };
}

/** Approves some of the oldest sessions of a range. Every session of one size has its approval under the same id. */
async function answer(troupe: Troupe, agent: string, from: number, to: number): Promise<Measurement> {
  const connection = new Connection(troupe.ports[0] ?? 0);
  const asStaff = (index: number): Session => ({ id: sessionOf(agent, index).id, token: staff });
  const approvalIn = async (index: number) =>
    (await viewOf(connection, agent, asStaff(index))).items.find((item) => item.kind === "approval");
  const item = (await approvalIn(to - 1))?.id;
  const latenciesMs = [];
  for (let index = from; index < Math.min(to, from + ANSWERED); index++) {
    const sentAt = performance.now();
    await succeed(connection, eventCall(agent, asStaff(index), { type: "approve", item }));
    latenciesMs.push(performance.now() - sentAt);
    if ((await approvalIn(index))?.state !== "approved")
      throw new Error(`The approval of ${agent} ${index} did not take`);
  }
  connection.close();
  return { ...timingOf(latenciesMs, sum(latenciesMs)), callers: 1 };
}

/** The latencies are those of answering one approval. */
export async function* waiting(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const large = options.sizes.waiting;
  const small = Math.ceil(large / 10);
  const emptyBytes = await troupe.restart();
  const first = await fill(troupe, "request", 0, small);
  yield { ...(await answer(troupe, "request", 0, small)), variant: "small", facts: { sessions: small, ...first } };

  const second = await fill(troupe, "request", small, large);
  const answered = await answer(troupe, "request", small, large);
  const fullBytes = await troupe.restart();
  const stored = { storedBytes: fullBytes - emptyBytes, storedBytesEach: (fullBytes - emptyBytes) / large };
  yield {
    ...answered,
    variant: "large",
    facts: { sessions: large, ...second, memoryRatio: second.residentBytes / first.residentBytes, ...stored },
  };

  // An agent that waits has a message, a model's reply and a tool call as well. This is the size to plan with.
  const agents = Math.ceil(large / 100);
  await fill(troupe, "gated", 0, agents);
  const storedBytesEach = ((await troupe.restart()) - fullBytes) / agents;
  yield {
    ...(await answer(troupe, "gated", 0, agents)),
    variant: "agent",
    facts: { sessions: agents, storedBytesEach },
  };
}
