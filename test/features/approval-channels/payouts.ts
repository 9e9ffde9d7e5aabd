import { defineAgent, defineApp, serve, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { secret } from "../../server/api.ts";
import { stage } from "../../support/stage.ts";

export const NOTE = "<!channel> <script>private-note</script>";

/** Ann asks for payouts. Eve is an adjuster of another tenant, and Tom has no role that approves. */
export function directory() {
  const person = (sub, roles, tenant = "default") => [`${sub}@acme.test`, { sub, roles, tenant }];
  return new Map([
    person("ann", ["adjuster"]),
    person("bob", ["adjuster"]),
    person("cat", ["adjuster"]),
    person("dan", ["supervisor"]),
    person("eve", ["adjuster"], "other"),
    person("tom", ["clerk", "operator"]),
  ]);
}

/** An agent with one payout that waits for approval, served with this channel. */
export async function askForPayout(channel, approval = {}) {
  const paid = [];
  const payout = { calls: [{ name: "pay", input: { amount: 1200, note: `${NOTE} ` } }] };
  const agent = defineAgent({
    name: "claims",
    model: scriptedModel(({ messages }) => (messages.length === 1 ? payout : "Done.")),
    instructions: "Settle claims.",
    roles: { adjuster: { sessions: "all", chat: true }, supervisor: { sessions: "all" }, clerk: { sessions: "all" } },
    events: { withdrawn: { from: ["clerk"] } },
    tools: {
      pay: tool({
        description: "Pay.",
        input: z.object({ amount: z.number(), note: z.string().trim() }),
        approval: { from: ["adjuster"], notRequester: true, invalidatedBy: ["withdrawn"], ...approval },
        run: ({ amount }) => paid.push(amount),
      }),
    },
  });
  const s = await stage(defineApp({ agents: [agent], approvalChannels: [channel] }));
  async function listen() {
    const server = await serve(s.runtime, { port: 0, tokens: { secret } });
    onTestFinished(() => server.close());
    return server.url;
  }
  await s.as("adjuster", { sub: "ann" }).say("Pay the claim.");
  const approvalNow = () => s.as("adjuster").item("approval");
  return { s, paid, listen, url: await listen(), approvalNow };
}
