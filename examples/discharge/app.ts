import { builder, defineApp, openaiModel } from "troupe-runtime";
import { dischargeAgent } from "./agent.ts";
import { laboratory } from "./laboratory.ts";
import { recordKeeping } from "./records.ts";
import { standInModel, standInReviewer } from "./stand-in.ts";

export { welcome } from "./welcome.ts";

const real = process.env.OPENAI_API_KEY ? openaiModel(process.env.OPENAI_MODEL ?? "gpt-5-mini") : undefined;

const discharge = dischargeAgent(real ?? standInModel, real ?? standInReviewer);
const { model, roles, events, items, tools } = discharge.config;

export default defineApp({
  agents: [discharge, laboratory],
  extensions: [
    recordKeeping,
    // What people may make agents of their own from, in the console.
    builder({ models: { standard: model }, roles, events, items, tools }),
  ],
  natsRoles: ["lab"],
});
