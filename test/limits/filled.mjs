/** Fills something to its limit, in a process of its own, and prints what the last and the next addition came to. */

import { bookOf } from "../../dist/features/lessons/book-session.js";
import { defineAgent, defineSession, importSessions, lessonsOf, systemCaller } from "../../dist/index.js";
import { createStage, scriptedModel } from "../../dist/testing/index.js";

const caller = { sub: "ann", tenant: "default", roles: ["user", "troupe:import"] };
const outcomeOf = (attempt) =>
  attempt.then(
    () => "taken",
    ({ code, message }) => `${code}: ${message}`,
  );

async function repeat(count, add) {
  for (let done = 0; done < count; done += 500)
    await Promise.all(Array.from({ length: Math.min(500, count - done) }, (_, at) => add(done + at)));
}

const box = (more = {}) =>
  defineSession({
    name: "box",
    roles: { user: { sessions: "all", start: true } },
    events: { put: { from: ["user"] } },
    ...more,
  });

const fills = {
  async lessons(stage) {
    await stage.restart({
      app: defineAgent({ name: "pupil", model: scriptedModel([]), instructions: "Learn.", lessons: true }),
    });
    // Straight to the book, since one person's lessons are otherwise added one at a time.
    const data = (n) => ({ seen: 1e9, text: `Order ${n} ships from depot ${n % 97}.`, source: { by: "ann" } });
    const start = { input: { shared: false } };
    await repeat(19_999, (n) =>
      stage.runtime.send(systemCaller("default"), bookOf("pupil", "ann"), { type: "learn", data: data(n) }, { start }),
    );
    return (text) => lessonsOf(stage.runtime, caller, "pupil").add(text);
  },

  async inbox(stage) {
    const stuck = { agent: "box", session: "stuck" };
    await stage.runtime.start(caller, stuck);
    await stage.restart({ app: box({ version: 2, migrations: { 2: () => JSON.parse("") } }) });
    const add = (key) => stage.runtime.enqueue(caller, stuck, { type: "put" }, { key: `${key}` });
    await repeat(4_095, add);
    return add;
  },

  async import(stage) {
    const line = Buffer.from(`${JSON.stringify({ entry: { text: "x".repeat(2 ** 16) } })}\n`);
    function* endless() {
      yield Buffer.from('{"session":{}}\n');
      for (;;) yield line;
    }
    return (which) =>
      importSessions(stage.runtime, caller, which === "last" ? [Buffer.from('{"sessions":0}')] : endless());
  },
};

const stage = await createStage(box());
const add = await fills[process.argv[2]](stage);
console.log(JSON.stringify([await outcomeOf(add("last")), await outcomeOf(add("next"))]));
await stage.close();
