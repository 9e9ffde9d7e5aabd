import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { Problem } from "../../machines/problem.ts";
import type { Metrics } from "../metrics.ts";

const PROBED = { tenant: "_probe", agent: "_probe", session: "_probe" };
const PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8";
const STUCK = "Every slot of this node's worker is taken, and none has come free for minutes.";
const fine = z.object({ status: z.string().describe("Always `ok`.") });

/** What every node serves, whatever its roles. `problems` says why it should get no requests now. */
export function probeRoutes(metrics: Metrics, problems: () => readonly string[]): Route[] {
  return [
    route({
      method: "GET",
      path: "/healthz",
      summary: "Say that the process is alive, and that its worker is not stuck.",
      access: "public",
      response: fine,
      handle({ runtime }) {
        if (runtime.stuck) throw new Problem("unavailable", STUCK);
        return { status: "ok" };
      },
    }),
    route({
      method: "GET",
      path: "/readyz",
      summary: "Say whether the node can do its work: it is not draining, and its store reads and writes.",
      access: "public",
      response: fine,
      async handle({ runtime }) {
        const reasons = runtime.closing
          ? ["This node is draining."]
          : [...problems(), ...(runtime.stuck ? [STUCK] : [])];
        if (reasons.length === 0) reasons.push(...(await runtime.storeHealth.problems()));
        if (reasons.length > 0) throw new Problem("unavailable", reasons.join(" "));
        await runtime.admin.reader(PROBED).outline();
        return { status: "ok" };
      },
    }),
    route({
      method: "GET",
      path: "/metrics",
      summary: "Give this node's metrics to Prometheus.",
      access: "public",
      response: "text/plain",
      handle: async () => new Response(await metrics.text(), { headers: { "content-type": PROMETHEUS } }),
    }),
  ];
}
