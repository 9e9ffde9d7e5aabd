import { defineApp, openaiModel } from "troupe-runtime";
import { refundAgent } from "./agent.ts";
import { standInModel } from "./stand-in.ts";

const { OPENAI_API_KEY, OPENAI_MODEL = "gpt-5-mini", PAYMENTS_URL, PAYMENTS_KEY } = process.env;
if (!PAYMENTS_URL) throw new Error("This app needs its payment service. `npm run example:refund` starts both.");

export default defineApp({
  agents: [refundAgent(OPENAI_API_KEY ? openaiModel(OPENAI_MODEL) : standInModel, PAYMENTS_URL)],
  credentials: { payments: PAYMENTS_KEY },
  environment: { id: "example", trust: "host" },
});
