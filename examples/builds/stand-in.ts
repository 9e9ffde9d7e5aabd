/** Fixed rules in place of a model, so that the example runs with no API key. */
import type { Model } from "troupe-runtime";

export const standInModel: Model = {
  name: "rule-based-stand-in",
  async generate({ messages }) {
    const last = messages.at(-1)?.text ?? "";
    const target = /^<message.*\bbuild\b.*\b(app|legacy)\b/is.exec(last)?.[1]?.toLowerCase();
    if (target) {
      const call = { id: `call_${messages.length}`, name: "build", arguments: JSON.stringify({ target }) };
      return { text: "", toolCalls: [call] };
    }
    const news = /The build of [^<]*?(?= Nobody waits|<|$)/.exec(last)?.[0];
    return { text: `(Rule-based stand-in) ${news ?? 'I can build "app" or "legacy".'}` };
  },
};
