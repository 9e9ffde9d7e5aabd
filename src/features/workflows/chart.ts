/** Compiles a flow to a statechart. Each step is a state of its own name, so a session's `state` says where it stands. */
import { z } from "zod";
import type { FlowNode } from "./flow.ts";

export const RESERVED_NAMES: readonly string[] = ["ready", "succeeded", "failed", "cancelled", "session"];

export const flowEvents = {
  "flow.begin": { from: [] },
  /** A step has ended, or a branch has chosen. */
  "flow.next": { from: [], data: z.object({ step: z.string(), way: z.enum(["on", "yes", "no", "fail"]) }) },
} as const;

export type Way = z.output<(typeof flowEvents)["flow.next"]["data"]>["way"];

/** The action of a state, with the name of its step. */
const act = (type: string, step: string): object => ({ type, params: step });

function when(step: string, way: Way, target: string, actions: object[] = []): object {
  const guard = ({ event }: { event: { data?: { step: string; way: Way } } }): boolean =>
    event.data?.step === step && event.data.way === way;
  return { guard, target, actions };
}

/** Where a failure leads, and the block that caught it, if one did. */
interface Net {
  readonly target: string;
  readonly caughtBy?: string;
}

// Names that begin with `$` cannot clash with a step's.
function sequence(nodes: readonly FlowNode[], net: Net, last = "$end"): { initial: string; states: object } {
  const states = nodes.map((node, at) => [node.name, stateOf(node, nodes[at + 1]?.name ?? last, net)]);
  return { initial: nodes[0]?.name ?? last, states: { ...Object.fromEntries(states), [last]: { type: "final" } } };
}

function stateOf(node: FlowNode, next: string, net: Net): object {
  const { name } = node;
  const fail = when(name, "fail", net.target, net.caughtBy ? [act("caught", net.caughtBy)] : []);
  if (!("paths" in node)) {
    return { entry: act("begin", name), exit: act("leave", name), on: { "flow.next": [when(name, "on", next), fail] } };
  }
  if (node.type === "parallel") {
    const regions = node.paths.map((path, at) => [`$${at + 1}`, sequence(path, net)]);
    return { type: "parallel", states: Object.fromEntries(regions), onDone: next };
  }
  const [first = [], second = []] = node.paths;
  const path = (nodes: readonly FlowNode[], own: Net): object => ({ ...sequence(nodes, own), onDone: "$end" });
  const end = { $end: { type: "final" } };
  if (node.type === "attempt") {
    const id = `${name}$recover`;
    const states = {
      $body: path(first, { target: `#${id}`, caughtBy: name }),
      $recover: { ...path(second, net), id },
      ...end,
    };
    return { initial: "$body", states, onDone: next };
  }
  const $choosing = {
    entry: act("choose", name),
    on: { "flow.next": [when(name, "yes", "$yes"), when(name, "no", "$no"), fail] },
  };
  return {
    initial: "$choosing",
    states: { $choosing, $yes: path(first, net), $no: path(second, net), ...end },
    onDone: next,
  };
}

export function chartOf(nodes: readonly FlowNode[]): object {
  const net = { target: "#failed" };
  const { initial, states } = sequence(nodes, net, "$result");
  const ending = (outcome: string): object => ({ type: "final", entry: act("end", outcome) });
  return {
    initial: "ready",
    on: { cancel: ".cancelled" },
    states: {
      ready: { on: { "flow.begin": initial } },
      ...states,
      $result: {
        entry: act("conclude", "$result"),
        on: { "flow.next": [when("$result", "on", "succeeded"), when("$result", "fail", "failed")] },
      },
      succeeded: ending("completed"),
      failed: { id: "failed", ...ending("failed") },
      cancelled: ending("cancelled"),
    },
  };
}
