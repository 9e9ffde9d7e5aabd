import { z } from "zod";
import { type Route, route } from "../../http/route.ts";
import { listSwitches, setSwitch, switchChange } from "./switches.ts";

const switchedOff = z.object({
  off: z.array(
    z.object({
      agent: z.string(),
      capability: z.string().optional(),
      reason: z.string().optional(),
      by: z.string(),
      at: z.number(),
    }),
  ),
});

export const switchRoutes: readonly Route[] = [
  route({
    method: "GET",
    path: "/v1/switches",
    summary: "The agents and capabilities that are switched off.",
    access: ["operator", "auditor"],
    response: switchedOff,
    handle: async ({ runtime, caller }) => ({ off: await listSwitches(runtime, caller) }),
  }),
  route({
    method: "POST",
    path: "/v1/switches",
    summary: "Switch an agent or one capability off or on, on every node.",
    access: ["operator"],
    body: switchChange,
    response: switchedOff,
    handle: async ({ runtime, caller, body, sending: { key } }) => ({
      off: await setSwitch(runtime, caller, body, { key }),
    }),
  }),
];
