import type { Interrupt } from "@ag-ui/core";
import type { ItemView } from "../../engine.ts";
import { jsonSchema } from "../../http/schemas.ts";
import { answer, decision } from "./input.ts";

interface Asking {
  readonly call?: string;
  readonly tool?: string;
  readonly input?: unknown;
  readonly question?: string;
  readonly answer?: string;
  readonly choices?: readonly string[];
  readonly expiresAt?: number;
}

/** The approvals and questions that this caller can settle now. */
export function interruptsOf(items: readonly ItemView[]): Interrupt[] {
  return items.flatMap(({ id, kind, view, can }): Interrupt[] => {
    const { call, tool, input, question, answer: type, choices, expiresAt } = (view ?? {}) as Asking;
    const base = { id, expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString() };
    if (kind === "approval" && can.includes("approve")) {
      const about = { message: `Approve ${tool}?`, toolCallId: call, metadata: { tool, input } };
      return [{ ...base, ...about, reason: "tool_call", responseSchema: jsonSchema(decision) }];
    }
    if (kind !== "question" || !can.includes("answer")) return [];
    return [
      {
        ...base,
        reason: "input_required",
        message: question,
        responseSchema: jsonSchema(answer),
        metadata: { type, choices },
      },
    ];
  });
}
