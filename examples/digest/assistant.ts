/** One assistant that makes the morning digest on a schedule, or on request in three ways, each fixing more of the work than the last. */
import { fileURLToPath } from "node:url";
import { defineAgent, defineWorkflow, type Model, mcpTools, schedule } from "troupe-runtime";
import { z } from "zod";

export const WAYS = {
  instruction: "Summarise the team's messages and post the summary.",
  skill: "Post the morning digest by the team's rules.",
  workflow: "Post the morning digest through its workflow.",
};

/** The person whose digest it is. */
export const ADA = { sub: "ada", roles: ["user"] };

export function digestAssistant(model: Model, postsFile: string) {
  const team = {
    command: process.execPath,
    args: [fileURLToPath(new URL("team-server.mjs", import.meta.url))],
    env: { DIGEST_POSTS: postsFile },
    listTimeout: "30s",
    // `post` is `once`, the default: after a crash it is never sent again on a guess.
    tools: { read_messages: { effect: "read" }, post: {} },
  } as const;
  const { read_messages, post } = mcpTools("team", team);

  const writer = defineAgent({
    name: "writer",
    model,
    instructions: "Write a digest of these messages in the given format, most urgent first.",
    input: z.object({ messages: z.unknown(), format: z.string() }),
    result: z.object({ digest: z.string() }),
  });

  const postDigest = defineWorkflow({
    name: "post_digest",
    description: "Read, write and post the morning digest in fixed steps.",
    input: z.object({ format: z.string().describe("The format that the person prefers.") }),
    steps: (flow) =>
      flow
        .tool("read", read_messages)
        .agent("write", writer, { input: ({ input, steps }) => ({ messages: steps.read, format: input.format }) })
        .tool("post", post, { input: ({ steps }) => ({ text: steps.write.digest }) }),
    result: () => "Posted.",
  });

  return defineAgent({
    name: "assistant",
    model,
    instructions: "Help with the team's messages. Post a digest once only. Remember what people prefer.",
    mcp: { team },
    skills: [new URL("skills/morning-digest", import.meta.url)],
    workflows: [postDigest],
    lessons: true,
    triggers: {
      // It runs as Ada, so it follows what she has taught the assistant in chat.
      morning: schedule({ cron: "0 8 * * 1-5", runAs: ADA, instruction: WAYS.skill }),
    },
  });
}
