import { builder, defineAgent, defineApp, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { z } from "zod";

export const HOOK_SECRET = `whsec_${Buffer.from("a webhook secret for tests").toString("base64")}`;

/** Calls the tool that a message names, as in `call refund {"orderId":"7"}`. It answers all else with its instructions. */
function obey({ instructions, messages }) {
  const last = messages.at(-1);
  const [, name, input] = (last.role === "user" && /call (\w+) (\{.*\})/.exec(last.text)) || [];
  return name ? { calls: [{ name, arguments: input }] } : `${instructions.split("\n")[0]} <${last.text}>`;
}

export function shop({ catalogue = {}, app = {} } = {}) {
  const ran: string[] = [];
  const model = scriptedModel(obey);
  const input = z.object({ orderId: z.string() });
  const running = (name: string) => () => `${name} ${ran.push(name)}`;
  const extension = builder({
    models: { fast: model },
    roles: {
      customer: { sessions: "own", chat: true },
      manager: { sessions: "all", chat: true },
      finance: { sessions: "all" },
      shop: { sessions: "all" },
    },
    events: { orderChanged: { from: ["shop"], model: false } },
    tools: {
      lookup: tool({ description: "Find an order.", input, effect: "read", run: running("lookup") }),
      refund: tool({
        description: "Refund an order.",
        input,
        topics: ({ orderId }) => [`order:${orderId}`],
        approval: { from: ["manager"], invalidatedBy: ["orderChanged"] },
        run: running("refund"),
      }),
    },
    subagents: [defineAgent({ name: "researcher", model, instructions: "Research." })],
    secrets: { orders: { secret: HOOK_SECRET }, theirs: { secret: HOOK_SECRET, tenant: "other" } },
    ...catalogue,
  });
  const coded = defineAgent({ name: "coded", model, instructions: "In code." });
  return { ran, model, app: defineApp({ agents: [coded], extensions: [extension], ...app }) };
}

export default shop().app;
