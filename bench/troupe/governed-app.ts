import { defineAgent, defineApp, type Model } from "troupe-runtime";
import { instant, instructions, lookUpTool } from "./assistant.ts";

const governed = Boolean(process.env.GOVERNED);
const usage = { inputTokens: 100, outputTokens: 10 };
const model: Model = {
  name: "instant",
  price: { input: 0.25, output: 2 },
  generate: async (request, call) => ({ ...(await instant.generate(request, call)), usage }),
};

const assistant = defineAgent({
  name: "assistant",
  model,
  instructions,
  maxOutputTokens: 1_000,
  tools: { lookUp: lookUpTool("once") },
  policy: governed
    ? ({ capability }) => (capability === "lookUp" ? "allow" : { deny: "It is not allowed." })
    : undefined,
  budget: governed ? { perRun: { tokens: 500_000, turns: 60 } } : undefined,
});

export default defineApp({
  agents: [assistant],
  budget: governed ? { perTenantPerDay: { money: 1_000 } } : undefined,
  notify: governed ? () => {} : undefined,
});
