import { defineAgent, defineApp, openaiModel } from "troupe-runtime";
import { instructions, lookUpTool } from "./assistant.ts";

// The AI SDK is loaded only where it is measured, so that it adds nothing to the other variants' memory.
const model = process.env.AI_SDK_PROVIDER
  ? (await import("@ai-sdk/openai")).openai.chat("chat")
  : openaiModel("chat", { api: "chat" });

export default defineApp({
  agents: [defineAgent({ name: "assistant", model, instructions, tools: { lookUp: lookUpTool("read") } })],
});
