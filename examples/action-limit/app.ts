import { defineAgent, defineApp, tool } from "troupe-runtime";
import { z } from "zod";
import { standIn } from "../stand-in.ts";
import { actionLimit } from "./feature.ts";

const pager = defineAgent({
  name: "pager",
  model: standIn(({ messages }) => {
    const latest = messages.at(-1);
    return latest?.role === "tool" ? latest.text : [["page", {}]];
  }),
  instructions: "Page whoever is on call.",
  tools: { page: tool({ description: "Page whoever is on call.", input: z.object({}), run: () => "Paged." }) },
  features: [actionLimit(1)],
});

export default defineApp({ agents: [pager] });
