import { createServer } from "node:http2";
import { createEndpointHandler, type ObjectContext, object } from "@restatedev/restate-sdk";
import { checkToken } from "./front.ts";
import { answerFrom, chooseTool, lookUp } from "./work.ts";

// The SDK calls Promise.withResolvers, which came with Node 22.
if (!("withResolvers" in Promise)) {
  const withResolvers = (): object => {
    const settle: { resolve?: unknown; reject?: unknown } = {};
    const promise = new Promise((resolve, reject) => Object.assign(settle, { resolve, reject }));
    return { promise, resolve: settle.resolve, reject: settle.reject };
  };
  Object.assign(Promise, { withResolvers });
}

/** A key per item, so that no invocation reads or rewrites the history. */
async function append(context: ObjectContext, item: unknown): Promise<number> {
  const count = ((await context.get<number>("count")) ?? 0) + 1;
  context.set("count", count);
  context.set(`item-${count}`, item);
  return count;
}

const session = object({
  name: "session",
  handlers: {
    event: async (context: ObjectContext, { text }: { text: string }) => {
      await checkToken(context.request().headers.get("authorization"));
      return append(context, text);
    },
    turn: async (context: ObjectContext, { text }: { text: string }) => {
      await checkToken(context.request().headers.get("authorization"));
      const call = await context.run("model", () => chooseTool(text));
      const result = await context.run("tool", () => lookUp(call.query));
      const answer = await context.run("model", () => answerFrom(result));
      await append(context, [text, call, result, answer]);
      return answer;
    },
    count: async (context: ObjectContext, _: unknown) => (await context.get<number>("count")) ?? 0,
  },
  options: { enableLazyState: true, journalRetention: 0 },
});

createServer(createEndpointHandler({ services: [session] })).listen(Number(process.env.PORT), "127.0.0.1");
