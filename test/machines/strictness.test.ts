import { DefinitionError, defineItem, defineSession } from "troupe-runtime/engine";
import { expect, test } from "vitest";
import { z } from "zod";

const session = (options) => () => defineSession({ name: "desk", roles: { user: { sessions: "own" } }, ...options });
const item = (options) => () => defineItem({ kind: "note", data: z.object({}), ...options });
const events = { ping: { from: ["user"] } };
const later = async () => true;
const slow = z.object({ id: z.string().refine(later) });
const guarded = (guard, guards) => (chart) =>
  chart({ initial: "a", states: { a: { always: { guard, target: "b" } }, b: {} } }, { guards });

test.each([
  ["a session's option", session({ onstart() {} }), "Did you mean `onStart`?"],
  ["an item's option", item({ listen: {} }), "Did you mean `listens`?"],
  ["an event's option", session({ events: { ping: { from: [], schema: z.string() } } }), "no option `schema`"],
  ["a role's option", session({ roles: { user: { sessions: "own", starts: true } } }), "Did you mean `start`?"],
  ["an effect's option", item({ effects: { pay: { run() {}, timout: 5 } } }), "Did you mean `timeout`?"],
  ["a handler for no event", session({ events, on: { pnig() {} } }), "Did you mean `ping`?"],
  [
    "a transition's option",
    item({ machine: (chart) => chart({ initial: "a", states: { a: { always: { gaurd: () => false } } } }) }),
    "`guard`",
  ],
  ["a state's option", item({ machine: (chart) => chart({ initial: "a", states: { a: { afterr: {} } } }) }), "`after`"],
  ["an async handler", session({ events, on: { ping: later } }), "handler of `ping` must be a plain function"],
  ["a generator as a hook", session({ *onStart() {} }), "`onStart` must be a plain function"],
  ["an async access rule", session({ roles: { user: { sessions: later } } }), "must be a plain function"],
  ["an async view", item({ views: { user: later } }), "must be a plain function"],
  ["an async refusal", item({ refuse: later }), "must be a plain function"],
  ["an async guard", item({ machine: guarded(later, {}) }), "must be a plain function"],
  ["an async named guard", item({ machine: guarded("ok", { ok: later }) }), "must be a plain function"],
  ["an async refinement of input", session({ input: slow }), "async refinement"],
  ["an async refinement of an event", session({ events: { ping: { from: [], data: slow } } }), "async refinement"],
  ["data that is no schema", session({ events: { ping: { from: [], data: { id: z.string() } } } }), "zod schema"],
  [
    "an attribute for no role",
    session({ attributes: { n: { type: "text", visibleTo: ["usr"], value() {} } } }),
    "`user`",
  ],
])("%s is refused when it is defined", (_, define, message) => {
  expect(define).toThrow(DefinitionError);
  expect(define).toThrow(message);
});
