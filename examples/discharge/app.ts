import { defineApp, openaiModel } from "troupe-runtime";
import { dischargeAgent } from "./agent.ts";
import { laboratory } from "./laboratory.ts";
import { standInModel, standInReviewer } from "./stand-in.ts";

export { welcome } from "./welcome.ts";

const real = process.env.OPENAI_API_KEY ? openaiModel(process.env.OPENAI_MODEL ?? "gpt-5-mini") : undefined;

export default defineApp({
  agents: [dischargeAgent(real ?? standInModel, real ?? standInReviewer), laboratory],
  natsRoles: ["lab"],
});
