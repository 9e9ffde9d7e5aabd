import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import pg from "pg";
import { serve } from "./front.ts";
import { answerFrom, chooseTool, lookUp } from "./work.ts";

const checkpointer = new PostgresSaver(new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 20 }));
await checkpointer.setup();

const State = Annotation.Root({
  count: Annotation<number>({ reducer: (count, more) => count + more, default: () => 0 }),
  // For sessions this short, a plain reducer is faster than a delta channel.
  items: Annotation<string[]>({ reducer: (items, more) => items.concat(more), default: () => [] }),
});
const last = (state: { items: string[] }): string => state.items.at(-1) ?? "";

const events = new StateGraph(State)
  .addNode("raise", () => ({ count: 1 }))
  .addEdge(START, "raise")
  .addEdge("raise", END)
  .compile({ checkpointer });

const turns = new StateGraph(State)
  .addNode("choose", (state) => ({ items: [chooseTool(last(state)).query] }))
  .addNode("tool", (state) => ({ items: [lookUp(last(state))] }))
  .addNode("answer", (state) => ({ items: [answerFrom(last(state))], count: 1 }))
  .addEdge(START, "choose")
  .addEdge("choose", "tool")
  .addEdge("tool", "answer")
  .addEdge("answer", END)
  .compile({ checkpointer });

serve({
  // An event is one step, so the single checkpoint of `exit`, written before `invoke` returns, is enough.
  event: async (thread_id, { text }) =>
    (await events.invoke({ items: [text] }, { configurable: { thread_id }, durability: "exit" })).count,
  turn: async (thread_id, { text }) =>
    last(await turns.invoke({ items: [text] }, { configurable: { thread_id }, durability: "sync" })),
  count: async (thread_id) => (await checkpointer.get({ configurable: { thread_id } }))?.channel_values.count ?? 0,
});
