// One agent for each provider package. What their tool does goes into a file that outlives the node.
import { appendFileSync } from "node:fs";
import { defineAgent, defineApp, tool } from "troupe-runtime";
import { z } from "zod";
import { languageModel, PACKAGES } from "./ai-sdk-packages.mjs";

const agents = PACKAGES.map(async (used) => {
  const name = `${used.vendor}-${used.version}`;
  const refund = tool({
    description: "Refund an order.",
    input: z.object({ order: z.string() }),
    approval: { from: ["user"] },
    run: ({ order }) => appendFileSync(process.env.LEDGER, `${name} ${order}\n`),
  });
  const model = await languageModel(used, process.env[used.vendor]);
  return defineAgent({ name, model, instructions: "Help.", tools: { refund } });
});

export default defineApp({ agents: await Promise.all(agents) });
