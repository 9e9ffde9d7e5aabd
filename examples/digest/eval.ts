/** Does the lesson help? `troupe eval examples/digest/eval.ts` posts nothing. */
import { devNull } from "node:os";
import { defineEval } from "troupe-runtime";
import { digestAssistant, WAYS } from "./assistant.ts";
import { model } from "./stand-in.ts";

const agent = digestAssistant(model, devNull);

export default defineEval({
  variants: { without: { agent }, with: { agent, lessons: ["I prefer a numbered list."] } },
  cases: Object.entries(WAYS).map(([name, message]) => ({
    name,
    message,
    check({ calls }) {
      const posts = calls.filter(({ tool }) => tool.endsWith("post"));
      return posts.length === 1 && /^1\. /m.test((posts[0]?.input as { text?: string } | undefined)?.text ?? "");
    },
  })),
});
