import { resolve } from "node:path";
import { defineApp } from "troupe-runtime";
import { digestAssistant } from "./assistant.ts";
import { model } from "./stand-in.ts";

export default defineApp({
  agents: [digestAssistant(model, resolve(process.env.DIGEST_POSTS ?? "digest-posts.jsonl"))],
});
