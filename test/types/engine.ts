/** Checked by the compiler: each `@ts-expect-error` fails the build if its line stops being an error. */
import { defineEffect, defineItem, defineSession } from "troupe-runtime/engine";
import { expectTypeOf } from "vitest";
import { assign } from "xstate";
import { z } from "zod";

const start = defineEffect({
  input: z.object({ target: z.string() }),
  run: async ({ target }) => ({ buildId: target }),
});
const data = z.object({ target: z.string(), percent: z.number().default(0) });
const events = { progressed: { from: ["ci"], data: z.object({ percent: z.number() }) } } as const;

export const build = defineItem({
  kind: "build",
  data,
  events,
  effects: { start },
  actions: { announce: ({ data }) => void expectTypeOf(data.percent).toEqualTypeOf<number>() },
  machine: (chart) =>
    chart({
      initial: "starting",
      states: {
        starting: {
          invoke: {
            src: "start",
            input: ({ context }) => ({ target: context.target }),
            onDone: {
              target: "running",
              actions: ({ event }) => void expectTypeOf(event.output).toEqualTypeOf<{ buildId: string }>(),
            },
            onError: "failed",
          },
        },
        running: {
          entry: "announce",
          on: { progressed: { actions: assign({ percent: ({ event }) => event.data.percent }) } },
        },
        failed: { type: "final" },
      },
    }),
  views: {
    engineer: ({ state }) => expectTypeOf(state).toEqualTypeOf<"starting" | "running" | "failed">(),
    // @ts-expect-error no such state
    model: ({ state }) => state === "finished",
  },
});

defineItem({
  kind: "wrongEvent",
  data,
  events,
  // @ts-expect-error no such event
  machine: (chart) => chart({ initial: "a", states: { a: { on: { progresed: "a" } } } }),
});

defineItem({
  kind: "wrongPayload",
  data,
  events,
  machine: (chart) =>
    chart({
      initial: "a",
      // @ts-expect-error the event has no such field
      states: { a: { on: { progressed: { guard: ({ event }) => event.data.fraction > 0 } } } },
    }),
});

defineItem({
  kind: "wrongEffect",
  data,
  effects: { start },
  // @ts-expect-error no such effect
  machine: (chart) => chart({ initial: "a", states: { a: { invoke: { src: "stop", onError: "a" } } } }),
});

defineItem({
  kind: "wrongEffectInput",
  data,
  effects: { start },
  machine: (chart) =>
    // @ts-expect-error the target is text
    chart({ initial: "a", states: { a: { invoke: { src: "start", input: { target: 1 }, onError: "a" } } } }),
});

// @ts-expect-error the target is missing
build.create({ percent: 1 });

const roles = { ci: { sessions: "all" }, engineer: { sessions: "own", start: true } } as const;

defineSession({
  name: "builds",
  roles,
  input: z.object({ repository: z.string() }),
  state: z.object({ count: z.number().default(0) }),
  items: [build],
  events: { requested: { from: ["engineer"], data: z.object({ target: z.string() }) } },
  on: {
    requested(step, event) {
      expectTypeOf(step.input).toEqualTypeOf<{ repository: string }>();
      expectTypeOf(event.data).toEqualTypeOf<{ target: string }>();
      const id = step.add(build.create(event.data));
      expectTypeOf(step.item(build, id)?.data.percent).toEqualTypeOf<number | undefined>();
      // @ts-expect-error the count is a number
      step.setState({ count: "one" });
      // @ts-expect-error no such event
      step.raise({ type: "unheard" });
      // @ts-expect-error the percentage is a number
      step.tell(build, id, { type: "progressed", data: { percent: "half" } });
    },
    // @ts-expect-error no such event
    unheard() {},
  },
});

// @ts-expect-error no such role
defineSession({ name: "wrongSender", roles, events: { requested: { from: ["manager"] } } });

// @ts-expect-error no such role
defineSession({ name: "wrongViewer", roles, views: { manager: () => null } });

// @ts-expect-error the item names the role `ci`, which this session lacks
defineSession({ name: "wrongItem", roles: { engineer: { sessions: "own" } }, items: [build] });
