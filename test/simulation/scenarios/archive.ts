/** Sessions go to a slow archive after a second's rest, and come back for events, views and their own timers. */
import assert from "node:assert/strict";
import { z } from "zod";
import { archiveService, type Extension, type SessionDump } from "../../../src/agent/engine.ts";
import { defineApp, defineItem, defineSession, Problem } from "../../../src/index.ts";
import type { Scenario } from "../world.ts";

const ann = { sub: "ann", tenant: "default", roles: ["writer"] };
const NOTES = 5;

const note = defineItem({
  kind: "note",
  data: z.object({ number: z.number() }),
  machine: (chart) =>
    chart({ initial: "fresh", states: { fresh: { after: { 4000: "old" } }, old: { type: "final" } } }),
  views: { writer: ({ data }) => data },
});

const diary = defineSession({
  name: "diary",
  roles: { writer: { sessions: "all", start: true } },
  items: [note],
  events: { write: { from: ["writer"], data: z.object({ number: z.number() }) } },
  on: { write: (step, { data }) => void step.add(note.create(data)) },
});

const archive: Scenario = (world) => {
  const copies = new Map<string, SessionDump>();
  const shelf: Extension = {
    name: "shelf",
    setUp: (runtime, provide) =>
      provide(archiveService, {
        idle: { afterMs: 1_000, offer: (address, seq) => void runtime.admin.archive(address, seq).catch(() => {}) },
        async put(dump) {
          await world.work({ runtime }, 200);
          world.count("archivings");
          const { session } = dump.address;
          if (dump.head.seq > (copies.get(session)?.head.seq ?? 0))
            copies.set(session, JSON.parse(JSON.stringify(dump)));
        },
        get: ({ session }) => world.work({ runtime }, 200).then(() => copies.get(session)),
        remove: async ({ session }) => void copies.delete(session),
      }),
  };

  const writer = (session: string) => async () => {
    const to = { agent: "diary", session };
    for (let number = 1; number <= NOTES; number++) {
      assert.ok(!((await world.send(ann, to, { type: "write", data: { number } })) instanceof Problem));
      await world.idle(3_000);
      if (world.random.chance(0.5)) await world.watch(ann, to, 500);
    }
    // Nobody touches it again, so only its stored wake-ups can finish its notes and put it away.
    while (!world.storage.disk.sessions.get(`default/diary/${session}`)?.hot.has("archived") || !isDone(session))
      await world.idle(1_000);
  };
  const isDone = (session: string): boolean => copies.get(session)?.head.seq === 2 * NOTES;

  return {
    app: defineApp({ agents: [diary], extensions: [shelf] }),
    callers: ["a", "b", "c"].map(writer),
    async check() {
      for (const { journal } of copies.values()) {
        const written = journal.flatMap(({ event }) => (event.type === "write" ? event.data.number : []));
        assert.deepEqual(written, [1, 2, 3, 4, 5], "Promises 1 and 2: the archive does not hold each event once.");
      }
    },
  };
};

export default archive;
