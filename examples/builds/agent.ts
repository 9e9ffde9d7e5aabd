import { defineAgent, type Model, tool, webhook } from "troupe-runtime";
import { z } from "zod";
import { buildItem } from "./build.ts";
import type { Report } from "./service.ts";

export function codingAgent(model: Model, serviceUrl: string, secret: string) {
  const build = buildItem(serviceUrl);
  return defineAgent({
    name: "coder",
    model,
    instructions: "You help engineers with their project. Build a target when asked, and report the result briefly.",
    roles: { engineer: { sessions: "all", chat: true }, ci: { sessions: "all" } },
    items: [build],
    tools: {
      build: tool({
        description: "Build one target of the project. It can take a long time.",
        input: z.object({ target: z.enum(["app", "legacy"]) }),
        apply: ({ target }, step, call) =>
          build.create({ target, buildId: `${step.address.session}-${call.id}-${step.now}` }),
      }),
    },
    triggers: {
      reports: webhook<Report>({
        secret,
        runAs: { sub: "build-service", roles: ["ci"] },
        map: ({ session, item, type, data }) => ({ session, event: { type, item, data } }),
      }),
    },
  });
}
