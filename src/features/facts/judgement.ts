/** What the agent judged, in the model's own words. Nothing here is checked against the world. */
import { z } from "zod";
import { defineItem } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { tool } from "../../agent/tool.ts";

export const JUDGEMENT_TOOL = "record_judgement";

const judgementData = z.object({
  goal: z.string().min(1).max(2_000).describe("What you are trying to achieve, and for whom."),
  evidence: z
    .array(z.string().min(1).max(2_000))
    .max(32)
    .describe("Short passages that you rely on, each copied exactly from a message, an event or a tool result."),
  conclusion: z.string().min(1).max(2_000).describe("What you conclude should be done, and why."),
});

export type Judgement = z.output<typeof judgementData>;

export interface JudgementOptions<Role extends string = string> {
  /** The roles that read judgements, beside auditors. */
  readonly visibleTo?: readonly Role[];
}

export function judgementFeature({ visibleTo = [] }: JudgementOptions): Feature {
  const judgement = defineItem({
    kind: "judgement",
    data: judgementData,
    views: Object.fromEntries(visibleTo.map((role) => [role, ({ data }: { data: Judgement }) => data])),
  });
  return {
    name: "judgements",
    items: [judgement],
    tools: {
      [JUDGEMENT_TOOL]: tool({
        description:
          "Put your reasons on record for those who approve and audit your actions. " +
          "Call it together with every call that changes something in the world.",
        input: judgementData,
        purpose: "record",
        apply: (input) => judgement.create(input),
      }),
    },
  };
}
