/** A fixed rule in place of a model, so that the example runs with no API key. */
import type { Model } from "troupe-runtime";

export const standInModel: Model = {
  name: "rule-based-stand-in",
  async generate({ messages }) {
    const [, supplier, total] = /From ([^.:]+).*total:? \$([\d,]+(?:\.\d\d)?)/is.exec(messages[0]?.text ?? "") ?? [];
    const [name, input] = total
      ? ["finish", { supplier, cents: Math.round(Number(total.replaceAll(",", "")) * 100) }]
      : ["decline_to_act", { reason: "(Rule-based stand-in) The quote states no total." }];
    return { text: "", toolCalls: [{ id: `call_${messages.length}`, name, arguments: JSON.stringify(input) }] };
  },
};
