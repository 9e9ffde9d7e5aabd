import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { defineAgent, defineApp, exportSessions, tool } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";

export const order = { agent: "refunds", session: "test" };
export const as = (role: string, tenant = "default") => ({ sub: role, roles: role.split("+"), tenant });
export const importer = as("troupe:import");

export function tempFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "troupe-keeping-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const exportOf = async (runtime, scope = {}) => buffer(await exportSessions(runtime, as("auditor"), scope));

/** A refunds app whose model asks for a refund when told "Refund N", and otherwise repeats what it last read. */
export function shop({ refund = {}, agent = {}, ...app } = {}) {
  const paid: string[] = [];
  const model = scriptedModel(({ messages }) => {
    const { text } = messages.at(-1);
    const orderId = /Refund (\d+)/.exec(text)?.[1];
    return orderId ? { calls: [{ name: "refund", input: { orderId } }] } : `Heard: ${text}`;
  });
  const refunds = defineAgent({
    name: "refunds",
    model,
    instructions: "Help with refunds.",
    roles: {
      customer: { sessions: "own", chat: true },
      manager: { sessions: "all", chat: true },
      shop: { sessions: "all" },
    },
    events: { orderChanged: { from: ["shop"] } },
    tools: {
      refund: tool({
        description: "Refund an order.",
        input: z.object({ orderId: z.string() }),
        topics: ({ orderId }) => [`order:${orderId}`],
        approval: { from: ["manager"], expiresAfter: "90d", invalidatedBy: ["orderChanged"] },
        run: ({ orderId }) => `refund number ${paid.push(orderId)}`,
        ...refund,
      }),
    },
    ...agent,
  });
  return { app: defineApp({ agents: [refunds], ...app }), paid, model };
}
