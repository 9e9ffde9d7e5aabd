import { z } from "zod";
import { isNewItem, sealResult, writeJson } from "../../agent/engine.ts";
import type { Feature, ToolInvocation } from "../../agent/feature.ts";
import { memory } from "../../agent/run.ts";
import { ToolError, tool } from "../../agent/tool.ts";
import type { ToolCallData } from "../../agent/tool-call.ts";

const READ_RESULT = "read_result";
const SUFFIX = ".result.txt";
const MAX_REMEMBERED = 20;
/** Room for the line that says how to go on. */
const FOOTER_CHARS = 200;

/** The ids of the latest results that were kept as artifacts. */
export const largeResults = memory<readonly string[] | undefined>("largeResults", undefined);

/** A stretch of text of at most `chars`, which says where the next begins. */
export function pageOf(text: string, offset: number, chars: number): string {
  if (offset === 0 && text.length <= chars) return text;
  if (offset >= text.length) throw new ToolError(`The text ends at ${text.length}.`);
  let end = Math.min(text.length, offset + Math.max(FOOTER_CHARS, chars - FOOTER_CHARS));
  if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end--;
  const next = end < text.length ? `The next offset is ${end}.` : "This is the end.";
  return `${text.slice(offset, end)}\n[Characters ${offset} to ${end} of ${text.length}. ${next}]`;
}

/** Keeps a result of more than `maxChars` as an artifact, and only then offers the tool that pages through it. */
export function largeResultsFeature(maxChars: number): Feature {
  const read = tool({
    description: "Read on in a result that was too long to show at once.",
    input: z.object({ artifact: z.string(), offset: z.number().int().min(0).default(0) }),
    effect: "read",
    async run({ artifact, offset }, { artifacts }) {
      const { name, bytes } = await artifacts.get(artifact);
      // Other artifacts, such as one role's uploads, may not be the model's to see.
      if (!name.endsWith(SUFFIX)) throw new ToolError(`The artifact "${artifact}" is not a tool's result.`);
      return pageOf(bytes.toString(), offset, maxChars);
    },
  });
  const offer = { name: READ_RESULT, description: read.description, parameters: read.parameters };
  return {
    name: "largeResults",
    findTool: (name) => (name === READ_RESULT ? read : undefined),
    beforeTurn: (step) => largeResults.get(step),
    aroundTurn: (turn, next) =>
      next(
        turn.carried.largeResults && !turn.tools.some(({ name }) => name === READ_RESULT)
          ? { ...turn, tools: [...turn.tools, offer] }
          : turn,
      ),
    aroundTool: (call, next, phase) =>
      phase !== "run" || call.tool === read
        ? next(call)
        : next(call).then((output) => {
            const text = typeof output === "object" && !isNewItem(output) ? writeJson(sealResult(output)) : output;
            return typeof text === "string" && text.length > maxChars
              ? keep(call, text, maxChars).catch(() => output)
              : output;
          }),
    onItems(step, changes) {
      for (const { item } of changes) {
        const id = item.kind === "toolCall" && ((item.data as ToolCallData).notes?.largeResults as string | undefined);
        const known = id ? (largeResults.get(step) ?? []) : [];
        if (id && !known.includes(id)) largeResults.set(step, [...known, id].slice(-MAX_REMEMBERED));
      }
    },
  };
}

/** Its caller falls back on the whole result: the tool has acted, so this must not turn into its failure. */
async function keep(
  { name, context: { artifacts }, notes }: ToolInvocation,
  text: string,
  maxChars: number,
): Promise<string> {
  const { id } = await artifacts.put(text, { name: name + SUFFIX, mediaType: "text/plain" });
  // The stored copy is the one with its secrets removed, and offsets count in it.
  const stored = (await artifacts.get(id)).bytes.toString();
  notes.largeResults = id;
  return `This result is kept as artifact ${id}. Read on with ${READ_RESULT}.\n${pageOf(stored, 0, Math.floor(maxChars / 2))}`;
}
