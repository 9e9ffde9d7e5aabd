import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { Problem } from "../../machines/problem.ts";
import type { Metrics } from "../metrics.ts";

const PROBED = { tenant: "_probe", agent: "_probe", session: "_probe" };
const PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8";
const fine = z.object({ status: z.literal("ok") });

/** What every node serves, whatever its roles. `problems` says why it should get no requests now. */
export function probeRoutes(metrics: Metrics, problems: () => readonly string[]): Route[] {
  return [
    route({
      method: "GET",
      path: "/healthz",
      summary: "Say that the process is alive.",
      access: "public",
      response: fine,
      handle: () => ({ status: "ok" }),
    }),
    route({
      method: "GET",
      path: "/readyz",
      summary: "Say whether the node can do its work: it is not draining, and its store answers.",
      access: "public",
      response: fine,
      async handle({ runtime }) {
        const reasons = runtime.closing ? ["This node is draining."] : problems();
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
