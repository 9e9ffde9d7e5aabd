import { drive, median, type Operation, percentile } from "../load/callers.ts";
import { type Call, succeed } from "../load/connection.ts";
import { openStreams } from "../load/streams.ts";
import { type Session, sessionOf, signToken } from "../load/users.ts";
import { benchPath, Program } from "../machine/programs.ts";
import { meter } from "../machine/usage.ts";
import type { Options } from "../options.ts";
import { type Measurement, medianOf } from "../results.ts";
import type { Troupe } from "../systems/troupe.ts";
import { messageCall, pathOf } from "../systems/troupe-calls.ts";
import { perform, tallyOf, verify } from "./sessions.ts";
import { measure } from "./throughput.ts";

const STAMP = /~(\d+) /g;

const streamCall = (agent: string, session: Session): Call => ({
  method: "GET",
  path: `${pathOf(agent, session)}/stream`,
  token: session.token,
});

/** `count` sessions, each with a watcher, are all sent a message at once. */
async function wave(
  troupe: Troupe,
  provider: Program,
  prefix: string,
  count: number,
  tokens: number,
): Promise<Measurement> {
  const sessions = Array.from({ length: count }, (_, index) => sessionOf(prefix, index));
  await drive(troupe.ports, 64, { operations: count }, (connection, index) => {
    const session = sessions[index] as Session;
    return succeed(connection, { method: "PUT", path: pathOf("streamer", session), token: session.token, body: "{}" });
  });
  const delaysMs: number[] = [];
  const onChunk = (text: string): void => {
    const nowUs = Number(process.hrtime.bigint() / 1000n);
    for (const frame of text.split("\n\n")) {
      if (!frame.includes('"provisional":true')) continue;
      for (const [, sentUs] of frame.matchAll(STAMP)) delaysMs.push((nowUs - Number(sentUs)) / 1000);
    }
  };
  const streams = await openStreams(
    troupe.ports,
    sessions.map((session) => ({ call: streamCall("streamer", session), onChunk })),
  );
  const cost = meter([...troupe.parts, provider]);
  const turns = drive(troupe.ports, count, { operations: count }, async (connection, index) => {
    const body = await succeed(connection, messageCall("streamer", sessions[index] as Session, "Go on."));
    if (body.match(STAMP)?.length !== tokens)
      throw new Error(`A reply lacks some of its ${tokens} tokens: ${body.slice(-300)}`);
  });
  const timing = await Promise.race([turns, streams.broken]).finally(streams.close);
  const delays = { tokenP50Ms: median(delaysMs), tokenP99Ms: percentile(delaysMs, 0.99) };
  return {
    ...timing,
    callers: count,
    ...cost(count),
    facts: { tokens, ...delays, streamedShare: delaysMs.length / (count * tokens) },
  };
}

/** The latencies are those of a whole turn, of which two seconds are the provider's. */
export async function* slowModel(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const { streams, tokens } = options.sizes;
  const env = { PORT: String(troupe.providerPort), TOKENS: String(tokens) };
  const provider = new Program("provider", process.execPath, [benchPath("dist/troupe/provider.js")], { env });
  try {
    await provider.serving(troupe.providerPort, "/");
    await wave(troupe, provider, "warm", Math.ceil(streams / 2), tokens);
    const runs = [];
    for (let run = 0; run < options.runs; run++) runs.push(await wave(troupe, provider, `run${run}`, streams, tokens));
    yield medianOf(runs);
  } finally {
    await provider.stop();
  }
}

/** An operation is one event, and lasts until the last watcher has seen it. */
export async function* watchers(troupe: Troupe, options: Options): AsyncGenerator<Measurement> {
  const session = tallyOf("watched", 0);
  await drive(troupe.ports, 1, { operations: 1 }, (connection) => perform(troupe, connection, "events", session));
  const tokens = await Promise.all(
    Array.from({ length: options.sizes.watchers }, (_, index) => signToken(`watcher-${index}`, "staff")),
  );
  let awaited = "";
  let unseen = 0;
  let seenByAll = (): void => {};
  const onChunk = (text: string): void => {
    if (text.includes(awaited) && --unseen === 0) seenByAll();
  };
  const streams = await openStreams(
    troupe.ports,
    tokens.map((token) => ({ call: streamCall("counter", { id: session.id, token }), onChunk })),
  );
  const operation: Operation = (connection) => {
    awaited = `{"count":${session.acknowledged + 1}}`;
    unseen = tokens.length;
    const seen = new Promise<void>((resolve) => {
      seenByAll = resolve;
    });
    return Promise.all([seen, perform(troupe, connection, "events", session)]);
  };
  const run = async (): Promise<Measurement> => {
    await drive(troupe.ports, 1, { seconds: options.warmUpSeconds / 2 }, operation);
    return measure(troupe, 1, operation, options);
  };
  const measurement = await Promise.race([run(), streams.broken]).finally(streams.close);
  await verify(troupe, "events", [session]);
  yield { ...measurement, facts: { watchers: tokens.length, framesPerSecond: measurement.perSecond * tokens.length } };
}
