/** Lets a person's front end bring tools of its own, as AG-UI's do. They run in that front end, and only for that person. */
import { z } from "zod";
import { type Step, writeJson } from "../../agent/engine.ts";
import type { Feature } from "../../agent/feature.ts";
import { memory } from "../../agent/memory.ts";
import { actingAs } from "../../agent/run.ts";
import { clientTool } from "../../agent/tools/client-tool.ts";

export const OFFER_TOOLS = "offerTools";

const NAME = "frontEndTools";
const TOOL_NAME = /^[\w-]{1,64}$/;
const MAX_CHARACTERS = 64 * 1024;
/** The offers of people who spoke before these are forgotten, until they offer again. */
const MAX_PEOPLE = 8;

const offered = z.object({
  name: z.string().regex(TOOL_NAME),
  description: z.string().default(""),
  parameters: z
    .looseObject({ type: z.literal("object").default("object") })
    .default({ type: "object", properties: {} }),
});
const offer = z.object({ tools: z.array(offered).max(64) });

type Offer = z.output<typeof offer> & { readonly sub: string };

const offers = memory<readonly Offer[]>("troupe.frontEndTools", []);

/** Stands for all of them, since a tool is found by its name alone. The front end checks the input itself. */
const frontEndTool = clientTool({ description: "A tool of the person's front end.", input: z.looseObject({}) });

function toolsOf(step: Step, sub: string): Offer["tools"] {
  return offers.get(step).find((one) => one.sub === sub)?.tools ?? [];
}

/** It must be the agent's last feature, so that a front end can never take the name of one of the agent's own tools. */
export function frontEndToolsFeature(chatRoles: readonly string[]): Feature {
  return {
    name: NAME,
    events: { [OFFER_TOOLS]: { from: chatRoles, data: offer, description: "Say which tools your front end has." } },
    on: {
      [OFFER_TOOLS](step, { data, sender }) {
        const { tools } = data as Offer;
        if (writeJson(tools).length > MAX_CHARACTERS)
          step.refuse(`A front end's tools may take ${MAX_CHARACTERS} characters.`, "too_large");
        const sub = sender?.sub ?? "";
        const others = offers.get(step).filter((one) => one.sub !== sub);
        offers.set(step, [...others, ...(tools.length > 0 ? [{ sub, tools }] : [])].slice(-MAX_PEOPLE));
      },
    },
    findsClientTools: true,
    findTool: (name) => (TOOL_NAME.test(name) ? frontEndTool : undefined),
    gate: (step, { name, tool, as }) =>
      tool === frontEndTool && !toolsOf(step, as.sub).some((one) => one.name === name)
        ? { deny: `There is no tool "${name}".` }
        : undefined,
    beforeTurn(step) {
      const tools = toolsOf(step, actingAs(step).sub);
      return tools.length > 0 ? tools : undefined;
    },
    aroundTurn(turn, next) {
      const theirs = (turn.carried[NAME] ?? []) as Offer["tools"];
      const all = [...turn.tools, ...theirs];
      const tools = all.filter(({ name }, at) => all.findIndex((other) => other.name === name) === at);
      return next(theirs.length > 0 ? { ...turn, tools } : turn);
    },
  };
}
