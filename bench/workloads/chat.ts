import { setTimeout as sleep } from "node:timers/promises";
import { drive, median, percentile, timingOf } from "../load/callers.ts";
import { type Call, Connection, succeed } from "../load/connection.ts";
import { openStreams } from "../load/streams.ts";
import { type Session, sessionOf, textOf } from "../load/users.ts";
import { benchPath, Program } from "../machine/programs.ts";
import { meter, residentBytes, sum, systemTotal } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import { expectedAnswer } from "../peers/work.ts";
import { type Measurement, medianOf } from "../results.ts";
import { CHAT_CALLS, type ChatServer, chatVariantOf } from "../systems/chat.ts";
import { pathOf } from "../systems/troupe-calls.ts";
import { ITEM_BYTES } from "./sessions.ts";

const STAMP = /~(\d+) /g;
/** People begin at different moments within this time, so that their turns are not in step. */
const STAGGER_MS = 2_000;

/** What one person has been streamed in the current turn. */
class Listener {
  answer = "";
  answered = false;
  tokens = 0;
  #lastSentUs = 0;
  readonly #delaysMs: number[];

  constructor(delaysMs: number[]) {
    this.#delaysMs = delaysMs;
  }

  readonly onChunk = (text: string): void => {
    const nowUs = Number(process.hrtime.bigint() / 1000n);
    this.answered ||= text.includes(this.answer);
    for (const [, stamp] of text.matchAll(STAMP)) {
      // Some interfaces repeat the whole reply at its end.
      if (Number(stamp) <= this.#lastSentUs) continue;
      this.#lastSentUs = Number(stamp);
      this.#delaysMs.push((nowUs - this.#lastSentUs) / 1000);
      this.tokens++;
    }
  };
}

interface Wave {
  readonly prefix: string;
  readonly people: number;
  readonly turns: number;
  readonly tokens: number;
  readonly variant: string | undefined;
}

async function wave(
  server: ChatServer,
  provider: Program,
  { prefix, people, turns, tokens, variant }: Wave,
): Promise<Measurement> {
  const { ports, parts } = server;
  const delaysMs: number[] = [];
  const latenciesMs: number[] = [];
  const persons = Array.from({ length: people }, (_, index) => ({
    session: sessionOf(prefix, index),
    connection: new Connection(ports[index % ports.length] ?? 0),
    listener: new Listener(delaysMs),
  }));
  const watched = variant === "session stream";
  const streams = watched ? await watch(ports, persons) : undefined;
  const talk = async ({ session, connection, listener }: (typeof persons)[number], index: number): Promise<void> => {
    await sleep((index * STAGGER_MS) / people);
    for (let turn = 0; turn < turns; turn++) {
      const text = textOf(ITEM_BYTES);
      Object.assign(listener, { answer: expectedAnswer(text), answered: false, tokens: 0 });
      const sentAt = performance.now();
      const call = CHAT_CALLS[chatVariantOf(variant)](session, text, turn);
      const { status, body } = await connection.send(call, watched ? undefined : listener.onChunk);
      // A watcher's last frames travel on another connection than the answer.
      while (watched && listener.tokens < tokens && status === 200 && performance.now() - sentAt < 120_000)
        await sleep(5);
      if (status !== 200 || !listener.answered || listener.tokens !== tokens)
        throw new Error(
          `A turn of ${session.id} gave ${status} with ${listener.tokens} of ${tokens} tokens: ${body.slice(-300)}`,
        );
      latenciesMs.push(performance.now() - sentAt);
    }
  };

  const nodes = parts.filter(({ role }) => ["node", "worker", "service"].includes(role));
  let peakBytes = 0;
  const sampler = setInterval(() => {
    peakBytes = Math.max(peakBytes, sum(nodes.map(({ pid }) => residentBytes(pid))) / nodes.length);
  }, 250);
  const cost = meter([...parts, provider]);
  const startedAt = performance.now();
  try {
    await Promise.race([Promise.all(persons.map(talk)), ...(streams ? [streams.broken] : [])]);
  } finally {
    clearInterval(sampler);
    streams?.close();
    for (const { connection } of persons) connection.close();
  }
  const used = cost(latenciesMs.length);
  const delays = { tokenP50Ms: median(delaysMs), tokenP99Ms: percentile(delaysMs, 0.99) };
  const facts = { tokens, turnCpuMs: systemTotal(used.cpuUs) / 1000, ...delays, peakBytes };
  return { ...timingOf(latenciesMs, performance.now() - startedAt), callers: people, ...used, facts };
}

async function watch(ports: readonly number[], persons: readonly { session: Session; listener: Listener }[]) {
  const callOf = (method: Call["method"], session: Session, more = ""): Call => ({
    method,
    path: pathOf("assistant", session) + more,
    token: session.token,
    body: method === "PUT" ? "{}" : undefined,
  });
  await drive(ports, 64, { operations: persons.length }, (connection, index) =>
    succeed(connection, callOf("PUT", persons[index]?.session as Session)),
  );
  return openStreams(
    ports,
    persons.map(({ session, listener }) => ({ call: callOf("GET", session, "/stream"), onChunk: listener.onChunk })),
  );
}

/** A turn is a message, a tool call from an HTTP provider, a tool, and a streamed reply. The latencies are of whole turns. */
export async function* chat(server: ChatServer, options: Options, variant?: string): AsyncGenerator<Measurement> {
  const { people, chatTokens: tokens, chatTurns: turns } = options.sizes;
  const env = { PORT: String(server.providerPort), TOKENS: String(tokens) };
  const provider = new Program("provider", process.execPath, [benchPath("dist/troupe/chat-provider.js")], { env });
  try {
    await provider.serving(server.providerPort, "/");
    await wave(server, provider, { prefix: "warm", people: Math.ceil(people / 4), turns: 1, tokens, variant });
    const runs = [];
    for (let run = 0; run < (options.quick ? 1 : options.runs); run++)
      runs.push(await wave(server, provider, { prefix: `run${run}`, people, turns, tokens, variant }));
    yield { ...medianOf(runs), variant };
  } finally {
    await provider.stop();
  }
}
