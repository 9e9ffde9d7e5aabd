import type { Interrupt } from "@ag-ui/core";
import { jsonSchema } from "../../http/schemas.ts";
import type { Prompt } from "../conversation/prompts.ts";
import { answer, decision } from "./input.ts";

/** The approvals and questions that this caller can settle now. */
export function interruptsOf(prompts: readonly Prompt[]): Interrupt[] {
  return prompts.flatMap(({ id, item, kind, details }): Interrupt[] => {
    const { call, tool, input, written, question, answer: type, choices, expiresAt } = details;
    const base = { id, expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString() };
    if (kind === "approval") {
      // A sub-agent's call is not among this thread's messages.
      const about = { message: `Approve ${tool}?`, toolCallId: id === item ? call : undefined };
      const metadata = { tool, input, written };
      return [{ ...base, ...about, reason: "tool_call", metadata, responseSchema: jsonSchema(decision) }];
    }
    if (kind !== "question") return [];
    const about = { message: question, metadata: { type, choices } };
    return [{ ...base, ...about, reason: "input_required", responseSchema: jsonSchema(answer) }];
  });
}
