import type { EventInput } from "../machines/records.ts";
import type { LiveState } from "./live-state.ts";

/** What this client does for each of the agent's client tools, by the tool's name. An error's message goes to the model. */
export type ClientTools = Readonly<Record<string, { run(input: unknown): unknown }["run"]>>;

/** Returns a function for each state of a watch. It runs every call that waits for this caller once, and sends its result. */
export function clientToolRunner(
  currentTools: () => ClientTools | undefined,
  send: (event: EventInput) => Promise<unknown>,
): (state: LiveState) => void {
  const begun = new Set<string>();
  let lastItems: unknown;

  async function answer(item: string, run: () => unknown): Promise<void> {
    try {
      await send({ type: "result", item, data: { output: await run() } });
    } catch (cause) {
      // The tool threw, or its output was refused. If the call is over, this is refused too and nothing is left to do.
      const error = (cause instanceof Error ? cause.message : String(cause)) || "It failed.";
      await send({ type: "result", item, data: { error } }).catch(() => {});
    }
  }

  return ({ session }) => {
    const tools = currentTools();
    if (!tools || !session || session.items === lastItems) return;
    lastItems = session.items;
    for (const { id, kind, can, view } of session.items) {
      if (kind !== "toolCall" || !can.includes("result") || begun.has(id)) continue;
      const { tool, input } = view as { tool: string; input: unknown };
      if (!Object.hasOwn(tools, tool)) continue;
      begun.add(id);
      void answer(id, () => tools[tool]?.(input));
    }
  };
}
