import { type ReactNode, useMemo } from "react";
import type { ChartOutline } from "../../../src/server/oversight/outline.ts";
import { Loading } from "../parts/basics.tsx";
import { onDemand } from "../parts/on-demand.tsx";
import { fieldsOf, label } from "../words.ts";
import type { GraphLink, GraphProps } from "./graph.tsx";

const Drawing = onDemand(() => import("./graph.tsx"));

/** The layout library loads only when a graph is first drawn. */
export function Graph(props: GraphProps): ReactNode {
  return <Drawing {...props} fallback={<Loading />} />;
}

/** The paths of every active state, from a state value. */
function activePaths(value: unknown, above = ""): string[] {
  if (typeof value === "string") return [above + value];
  return Object.entries(fieldsOf(value)).flatMap(([key, inner]) => [
    above + key,
    ...activePaths(inner, `${above}${key}.`),
  ]);
}

function graphOf({ states, transitions }: ChartOutline): GraphProps["graph"] {
  const idOf = (path: string): string => `:${path}`;
  const parentOf = (path: string): string => path.split(".").slice(0, -1).join(".");
  const links = new Map<string, GraphLink>();
  for (const { from, to, on } of transitions.filter(({ from, to }) => from !== to)) {
    const key = `${from}>${to}`;
    links.set(key, { from: idOf(from), to: idOf(to), labels: [...new Set([...(links.get(key)?.labels ?? []), on])] });
  }
  const entries = states
    .filter(({ path, initial }) => initial && path.includes("."))
    .map(({ path }) => ({ from: idOf(parentOf(path)), to: idOf(path) }));
  const drawn = states.filter(({ path }) => path !== "" || transitions.some(({ from }) => from === ""));
  return {
    nodes: drawn.map(({ path, type, initial, effects }) => ({
      id: idOf(path),
      title: path === "" ? "Any state" : label(path.split(".").at(-1) as string),
      round: type === "final",
      holds: path !== "" && (type === "compound" || type === "parallel"),
      within: path.includes(".") ? idOf(parentOf(path)) : undefined,
      details: [
        ...(initial ? ["initial"] : []),
        ...(type === "parallel" ? ["parallel"] : []),
        ...effects.map((effect) => `runs ${effect}`),
        ...new Set(
          transitions.filter(({ from, to }) => from === path && to === path).map(({ on }) => `stays on ${on}`),
        ),
      ],
    })),
    links: [...entries, ...links.values()],
  };
}

export function Statechart({ name, chart, value }: { name: string; chart: ChartOutline; value?: unknown }): ReactNode {
  const graph = useMemo(() => graphOf(chart), [chart]);
  const active = activePaths(value);
  const title = `Statechart of ${name}${active.length > 0 ? `, now in ${active.at(-1)}` : ""}`;
  return <Graph name={title} graph={graph} active={active.map((path) => `:${path}`)} />;
}
