import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { defineApp, exportSessions } from "troupe-runtime";
import { scriptedModel } from "troupe-runtime/testing";
import { onTestFinished } from "vitest";
import { refundsAgent } from "../../support/refunds-agent.ts";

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
  const refunds = refundsAgent(
    {
      topics: ({ orderId }) => [`order:${orderId}`],
      approval: { from: ["manager"], expiresAfter: "90d", invalidatedBy: ["orderChanged"] },
      run: ({ orderId }) => `refund number ${paid.push(orderId)}`,
      ...refund,
    },
    { model, events: { orderChanged: { from: ["shop"] } }, ...agent },
  );
  return { app: defineApp({ agents: [refunds], ...app }), paid, model };
}
